"""Dates and time spans, in any unit and zone."""

import datetime
from typing import Any

import numpy as np
import pandas as pd

from calibqr.errors import CalibqrError
from calibqr.plain import Floats

_TICKS_PER_DAY = {"us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def as_times(values: Any, kind: str) -> Any:
    """Return dates or (for kind "span") spans as a pandas array in micro- or nanoseconds."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    if isinstance(values.dtype, pd.ArrowDtype):
        values = values.array.__arrow_array__().to_pandas()
    if values.dtype == object and isinstance(values.dropna().iloc[0], pd.Period):
        values = values.infer_objects()
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    if values.dtype == object:
        # Offsets change with the season, and pandas converts mixed ones only to UTC.
        zones = {str(getattr(value, "tzinfo", None)) for value in values.dropna()}
        mixed = len(zones) > 1 and "None" not in zones
        values = pd.to_timedelta(values) if kind == "span" else pd.to_datetime(values, utc=mixed)
    times = values.array
    return times if times.unit in _TICKS_PER_DAY else times.as_unit("us")


def in_days(times: Any) -> Floats:
    """Return spans in days, and dates in days since 1970, to better than a microsecond."""
    ticks_per_day = _TICKS_PER_DAY[times.unit]
    ticks = times.asi8
    # Whole days apart from the rest, so that the unit does not change the rounding.
    days, rest = np.divmod(np.abs(ticks), ticks_per_day)
    return np.where(times.isna(), np.nan, np.sign(ticks) * (days + rest / ticks_per_day))


def zone_name(zone: Any) -> str | None:
    """Return a name from which pandas rebuilds a time zone."""
    if zone is None:
        return None
    # dateutil keeps its zone's name only in the path of the file that it read.
    from_path = getattr(zone, "_filename", "").rpartition("zoneinfo/")[2]
    name = getattr(zone, "key", None) or getattr(zone, "zone", None) or from_path
    if name and not name.startswith("/"):
        return str(name)
    if (offset := zone.utcoffset(None)) is None:
        raise CalibqrError(
            f'The time zone {zone!r} has no name. Use .dt.tz_convert("Europe/Paris") or the like.'
        )
    return str(datetime.timezone(offset))
