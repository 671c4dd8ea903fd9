"""A bag of the user's scikit-learn regressors: the best on validation rows, bootstrapped."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from calibqr.calibration.metrics import average
from calibqr.design.design import Design
from calibqr.design.features import Features
from calibqr.errors import CalibqrError, missing_extra, warn
from calibqr.models.clear.parts import Bagged
from calibqr.models.jobs import run_jobs
from calibqr.models.options import Options
from calibqr.models.sample import Sample
from calibqr.plain import Floats, Integers


def _matrix(design: Design, features: Features) -> Floats:
    """Return the linear design less its intercept, which regressors bring themselves."""
    matrix = design.linear_matrix(features)
    return matrix[:, 1:] if design.intercept and matrix.shape[1] > 1 else matrix


def _predict(model: Any, x: Floats) -> Floats:
    values = np.asarray(model.predict(x), dtype=float).reshape(len(x))
    if not np.isfinite(values).all():
        raise CalibqrError(
            f"{type(model).__name__} predicts values that are not finite. Use another model."
        )
    return values


@dataclass(frozen=True)
class PoolBag:
    """Fitted copies of one regressor."""

    design: Design
    members: tuple[Any, ...]
    pool_size: int

    @property
    def name(self) -> str:
        """What the members are."""
        choice = f", the best of {self.pool_size} on validation rows" * (self.pool_size > 1)
        return f"{len(self.members)} bootstraps of {type(self.members[0]).__name__}{choice}"

    def predict(self, features: Features, exact: bool = True) -> Floats:
        """Return each member's prediction, as (members, rows)."""
        x = _matrix(self.design, features)
        return np.stack([_predict(member, x) for member in self.members])

    def check_storable(self) -> None:
        """Refuse: a scikit-learn model is code as well as data."""
        raise CalibqrError(
            "A fit with models= holds scikit-learn objects, which a safe file cannot store. Use "
            "pickle.dump(fit, file) and load only files that you trust, or leave models= out."
        )


def _checked(models: Any) -> list[Any]:
    try:
        from sklearn.base import clone
    except ImportError as error:
        raise CalibqrError(missing_extra("models=", "sklearn")) from error
    pool = list(models) if isinstance(models, list | tuple) else [models]
    methods = ("fit", "predict", "get_params")
    if not pool or not all(
        not isinstance(model, type) and all(hasattr(model, m) for m in methods) for model in pool
    ):
        raise CalibqrError(
            "models must be a list of scikit-learn regressors, as in "
            f"models=[RandomForestRegressor(), Ridge()]; got {models!r}."
        )
    return [clone(model) for model in pool]


def _fitted(x: Floats, y: Floats, job: tuple[Any, Integers, int]) -> Any:
    """Return a copy of the model fitted on some rows, or the error that it raised."""
    from sklearn.base import clone

    model, rows, seed = job
    # Left as None, a random_state would read numpy's global one.
    seeds = [k for k, v in model.get_params().items() if k.endswith("random_state") and v is None]
    try:
        copy = clone(model).set_params(**dict.fromkeys(seeds, seed))
        copy.fit(x[rows], y[rows])
        _predict(copy, x[:100])
    except Exception as error:  # Whatever a foreign model raises is reported.
        return error
    return copy


def bag_models(train: Sample, validation: Sample, options: Options) -> Bagged:
    """Rank the pool by squared error, and bootstrap the best that works."""
    pool, design, n = _checked(options.models), train.design, len(train)
    design.check_linear_size(n)
    x, x_new = (_matrix(design, rows.features()) for rows in (train, validation))
    y, y_new = (rows.outcome.link.forward(rows.y) for rows in (train, validation))
    rng = np.random.default_rng([options.seed, 8])
    # Drawing rows in proportion to weight serves regressors that take no weights.
    shares = None if train.weights is None else train.weights / train.weights.sum()
    everyone = np.arange(n) if shares is None else rng.choice(n, n, p=shares)
    drawn = [rng.choice(n, n, p=shares).astype(np.int32) for _ in range(options.bootstraps)]
    seeds = rng.integers(2**31, size=options.bootstraps).tolist()
    fit, failures = partial(_fitted, x, y), list[str]()

    def works(model: Any, results: list[Any]) -> bool:
        error = next((result for result in results if isinstance(result, Exception)), None)
        if error is not None:
            failures.append(f"{type(model).__name__} failed ({type(error).__name__}: {error})")
        return error is None

    trials = run_jobs(fit, [(model, everyone, seeds[0]) for model in pool], options.n_jobs)
    errors = {
        i: average(np.square(y_new - _predict(trial, x_new)), validation.weights)
        for i, trial in enumerate(trials)
        if works(pool[i], [trial])
    }
    for i in sorted(errors, key=errors.__getitem__):
        jobs = [(pool[i], rows, seed) for rows, seed in zip(drawn, seeds, strict=True)]
        members = run_jobs(fit, jobs, options.n_jobs, "bootstraps", options.progress)
        if works(pool[i], members):
            for failure in failures:
                warn(f"{failure}, and is left out of models.")
            return Bagged(PoolBag(design, tuple(members), len(errors)), list(drawn))
    raise CalibqrError(f"None of the models works: {'; '.join(failures)}. Mend or replace them.")
