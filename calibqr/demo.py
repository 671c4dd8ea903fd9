"""A first look: `python -m calibqr.demo` fits real data, prints the summary and writes a report."""

from sklearn.datasets import load_diabetes

from calibqr.api import cgqr


def main() -> None:
    """Predict how far diabetes advances in a year, for the patients of Efron et al. (2004)."""
    names = {"target": "progression", "bp": "blood_pressure", "s3": "hdl"}
    patients = load_diabetes(as_frame=True, scaled=False).frame.rename(columns=names)
    fit = cgqr("progression ~ bmi + blood_pressure + hdl + age", patients, eps=0.05)
    print(fit.summary())
    print("\n90% intervals for three patients:")
    print(fit.interval(patients.head(3), level=0.9))
    print(f"\nThe report is in {fit.report('demo.html').resolve()}")


if __name__ == "__main__":
    main()
