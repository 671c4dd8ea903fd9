"""A first look: `python -m calibqr.demo` fits real data, prints the summary and writes a report."""

from statsmodels.datasets import randhie

from calibqr.api import cgqr


def main() -> None:
    """Predict doctor visits in the RAND Health Insurance Experiment."""
    people = randhie.load_pandas().data.rename(
        columns={
            "mdvis": "visits",
            "disea": "diseases",
            "physlm": "limitation",
            "lncoins": "coinsurance",
            "hlthp": "poor_health",
        }
    )
    fit = cgqr("visits ~ diseases + limitation + coinsurance + poor_health", people, eps=0.05)
    print(fit.summary())
    print("\n90% intervals for three people:")
    print(fit.interval(people.sample(3, random_state=0), level=0.9))
    print(f"\nThe report is in {fit.report('demo.html').resolve()}")


if __name__ == "__main__":
    main()
