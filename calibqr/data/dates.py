"""Reading dates and time spans, in any unit and zone."""

import datetime
from typing import Any

import numpy as np
import pandas as pd

from calibqr.data.frames import listing, unusable
from calibqr.data.text import conversion_advice
from calibqr.errors import CalibqrError
from calibqr.plain import Floats

_TICKS_PER_DAY = {"us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_TIME_TYPES: dict[str, Any] = {
    "date": (datetime.date, np.datetime64, pd.Period),
    "span": (datetime.timedelta, np.timedelta64),
}


def time_kind(name: str, series: pd.Series) -> str | None:
    """Return "date" or "span" if the column holds those."""
    if series.dtype.kind in "Mm" or isinstance(series.dtype, pd.PeriodDtype):
        return "span" if series.dtype.kind == "m" else "date"
    if series.dtype == object or isinstance(series.dtype, pd.CategoricalDtype):
        first = series.iloc[series.notna().argmax()] if len(series) else None
        for kind, types in _TIME_TYPES.items():
            if isinstance(first, types) and first is not pd.NaT:
                if not all(isinstance(value, types) for value in series.dropna()):
                    raise unusable(name, series)
                return kind
    return None


def read_times(name: str, series: pd.Series, kind: str, zone: str | None) -> Any:
    """Read a column of other data as the fit read it: of this kind, and in this zone."""
    if series.isna().all():
        empty = pd.array(np.full(len(series), "NaT", "M8[us]" if kind == "date" else "m8[us]"))
        return empty.tz_localize(zone) if zone else empty
    if time_kind(name, series) != kind:
        what = "time spans. Convert it with pd.to_timedelta."
        if kind == "date":
            what = f"dates. {conversion_advice(name, series.dropna().astype(str).unique())}"
        raise CalibqrError(
            f"Column {name!r} has {listing(series.dropna(), 2)}, but the fit read it as {what}"
        )
    times = as_times(name, series, kind)
    if (getattr(times, "tz", None) is None) != (zone is None):
        raise CalibqrError(
            f"Column {name!r} must have {'a' if zone else 'no'} time zone, as in the "
            f"fitted data. Use .dt.tz_localize({zone!r})."
        )
    return times.tz_convert(zone) if zone else times


def as_times(name: str, series: pd.Series, kind: str) -> Any:
    """Return dates or (for kind "span") spans as a pandas array in micro- or nanoseconds."""
    try:
        return _converted(series, kind)
    except (ValueError, TypeError, OverflowError, AttributeError) as error:
        raise CalibqrError(
            f"Column {name!r} cannot be read as dates or spans ({error}). Convert it with "
            "pd.to_datetime or pd.to_timedelta."
        ) from None


def _converted(values: Any, kind: str) -> Any:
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
    # Whole days are split from the remainder, so that the unit does not change the rounding.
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
