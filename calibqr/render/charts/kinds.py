"""The plots of any assessment, by the name that `plot` takes."""

from collections.abc import Callable

from calibqr.render.charts import calibration, rows
from calibqr.render.charts.chart import Chart

KINDS: dict[str, Callable[..., Chart]] = {
    "calibration": calibration.calibration,
    "pit": calibration.pit,
    "coverage": calibration.coverage,
    "bias": calibration.bias,
    "exceedances": calibration.exceedances,
    "intervals": rows.intervals,
    "forecast": rows.forecast,
    "rolling": rows.rolling,
}
