"""The user's scikit-learn regressors, which `models=` brings."""

from typing import Any

import numpy as np

from calibqr.design.design import Design
from calibqr.design.features import Features
from calibqr.errors import CalibqrError
from calibqr.plain import Floats, Integers

NOT_STORABLE = (
    "A fit with models= holds scikit-learn objects, which a safe file cannot store. Use "
    "pickle.dump(fit, file) and load only files that you trust, or leave models= out."
)


def checked_regressors(models: Any) -> list[Any]:
    """Return one regressor or several as a list, and refuse anything else."""
    from sklearn.base import clone

    listed = list(models) if isinstance(models, list | tuple) else [models]
    for model in listed:
        is_model = all(hasattr(model, name) for name in ("fit", "predict", "get_params"))
        if isinstance(model, type) or not is_model or _kind(model) not in (None, "regressor"):
            raise CalibqrError(
                "models must be a list of scikit-learn regressors, as in "
                f"models=[RandomForestRegressor(), Ridge()]; {model!r} is not one."
            )
    return [clone(model) for model in listed]


def _kind(model: Any) -> str | None:
    if hasattr(model, "__sklearn_tags__"):
        return model.__sklearn_tags__().estimator_type  # type: ignore[no-any-return]
    return getattr(model, "_estimator_type", None)


def regressor_matrix(design: Design, features: Features) -> Floats:
    """Return the linear design without its intercept, which regressors add themselves."""
    matrix = design.linear_matrix(features)
    return matrix[:, 1:] if design.intercept and matrix.shape[1] > 1 else matrix


def predicted(model: Any, x: Floats) -> Floats:
    """Return a regressor's predictions, which must be finite."""
    try:
        values = np.asarray(model.predict(x) if len(x) else (), dtype=float).reshape(len(x))
    except Exception as error:  # Whatever a foreign model raises is reported.
        raise CalibqrError(f"{failure(model, error)} in predicting. Use another model.") from error
    if not np.isfinite(values).all():
        raise CalibqrError(
            f"{type(model).__name__} predicts values that are not finite. Use another model."
        )
    return values


def fitted_copy(x: Floats, y: Floats, job: tuple[Any, Integers, int]) -> Any:
    """Return a copy of a model fitted on some rows with a seed, or the error that it raised."""
    from sklearn.base import clone

    model, rows, seed = job
    # Left as None, a random_state would read numpy's global one.
    seeds = [k for k, v in model.get_params().items() if k.endswith("random_state") and v is None]
    try:
        copy = clone(model).set_params(**dict.fromkeys(seeds, seed))
        copy.fit(x[rows], y[rows])
        predicted(copy, x[:100])
    except Exception as error:  # Whatever a foreign model raises is reported.
        return error
    return copy


def failure(model: Any, error: Exception) -> str:
    """Say how a model failed."""
    return f"{type(model).__name__} failed ({type(error).__name__}: {error})"
