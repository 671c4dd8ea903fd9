import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from calibqr import cgqr, clear, compare, diagnose

LEVELS = [0.05, 0.5, 0.95]


@pytest.fixture(autouse=True)
def _no_open_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def hostile():
    """Names that would run, break the page or be read as mathematics, unless kept as text."""
    return {
        "number": "</script><img src=x onerror=alert(1)>",
        "factor": "_$\\frac{a$ <b>'価格'&amp;",
        "level": '"><svg onload=alert(2)>',
        "long": "w" * 200,
        "response": "<i>$y_{1$</i>",
    }


@pytest.fixture(scope="session")
def data(hostile):
    random = np.random.default_rng(0)
    x, level = (
        random.uniform(-2, 2, 1500),
        random.choice(["a", hostile["level"], "{{ 7*7 }}"], 1500),
    )
    y = random.normal(x**2, np.where(level == hostile["level"], 2, 0.5))
    columns = {"number": x, "factor": level, "long": random.normal(size=1500), "response": y}
    return pd.DataFrame(columns).rename(columns=hostile).rename(index="<u>{}</u>".format)


@pytest.fixture(scope="session")
def results(data, hostile):
    """One of each kind of result, all with the hostile names."""
    formula, (train, new) = f"`{hostile['response']}` ~ .", (data[:700], data[700:])
    network = cgqr(formula, train, folds=None, effort="quick")
    x = new[[hostile["number"]]].to_numpy()
    constant = pd.DataFrame(x**2 + [-1.5, 0, 1.5], new.index, LEVELS)
    return {
        "network": network,
        "linear": cgqr(formula, train, method="linear", quantiles=LEVELS),
        "clear": clear(formula, train, bootstraps=5, folds=None, effort="quick"),
        "diagnosis": diagnose(hostile["response"], constant, new),
        "comparison": compare({hostile["factor"]: network, hostile["number"]: constant}, new),
    }


@pytest.fixture(scope="session")
def pages(results, tmp_path_factory):
    """The path of each one's report."""
    folder = tmp_path_factory.mktemp("reports")
    return {
        name: result.report(
            folder / f"{name}.html", **{} if name == "comparison" else {"rows": True}
        )
        for name, result in results.items()
    }
