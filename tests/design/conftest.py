from tests.formula_fixtures import data, fit, matrix  # noqa: F401
