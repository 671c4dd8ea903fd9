"""The quantiles of each method, for rows of known groups and of new ones."""

import numpy as np
import pandas as pd

from calibqr.calibration.metrics import STANDARD_LEVELS
from calibqr.calibration.normal import normal_score

LEVELS = np.array(STANDARD_LEVELS[1:-1:2])


def mixed_lm(formula: str, group: str, train: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    """Return the quantiles of statsmodels' `MixedLM`, with each effect's posterior variance."""
    import statsmodels.formula.api as smf

    fit = smf.mixedlm(formula, train, groups=train[group]).fit(method=["bfgs", "powell"])
    noise, among = fit.scale, max(float(fit.cov_re.iloc[0, 0]), 1e-12)
    residuals = (fit.model.endog - fit.predict(train)).groupby(train[group])
    total, size = (new[group].map(each).fillna(0) for each in (residuals.sum(), residuals.size()))
    variance = (1 / (1 / among + size / noise)).to_numpy()
    mean = fit.predict(new).to_numpy() + variance * total.to_numpy() / noise
    return np.asarray(mean[:, None] + np.outer(np.sqrt(noise + variance), normal_score(LEVELS)))


def booster(response: str, group: str, train: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    """Return the quantiles of CatBoost, which is given the group as a factor and stops early."""
    from catboost import CatBoostRegressor

    factors = list(dict.fromkeys([group, *train.select_dtypes(exclude="number")]))
    x, x_new = (t.drop(columns=response).astype(dict.fromkeys(factors, str)) for t in (train, new))
    stops, y = np.random.default_rng(0).random(len(x)) < 0.15, train[response]
    loss = "MultiQuantile:alpha=" + ",".join(map(str, LEVELS))
    model = CatBoostRegressor(
        loss_function=loss, cat_features=factors, learning_rate=0.08, verbose=0, thread_count=1
    )
    model.set_params(allow_writing_files=False, early_stopping_rounds=30)
    model.fit(x[~stops], y[~stops], eval_set=(x[stops], y[stops]))
    return np.sort(model.predict(x_new), axis=1)
