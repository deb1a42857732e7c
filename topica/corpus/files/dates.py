"""Reading dates: by the format that a user gives, or by the only one that fits."""

import re
from typing import Any

import pandas as pd

from topica.corpus.messages import some, warn

# Excel counts from the last day of 1899, and takes 1900 for a leap year.
_EPOCHS = {"excel": ("D", "1899-12-30"), "unix": ("s", "unix"), "unix-ms": ("ms", "unix")}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(Z|[-+]\d\d(?::?\d\d)?)?)?")
LOOKS_LIKE_DATE = re.compile(
    r"(?:\w{3,9},? )?"
    r"(?:\d\d?\.?[-/. ]\w{1,9}\.?[-/. ]\d{2,4}|\d{4}[-/.]\d\d?[-/.]\d\d?|\w+\.? \d\d?,? \d{4}"
    r"|\w{3} \d\d \d\d:\d\d:\d\d)(?:[ ,T]|$)"
)
_DAYS = [
    *(
        f"{a}{s}{b}{s}{c}"
        for s in "/-."
        for a, b, c in map(str.split, ("%Y %m %d", "%d %m %Y", "%m %d %Y"))
    ),
    *(
        f.replace("M", m)
        for m in ("%b", "%B")
        for f in ("%d M %Y", "%d-M-%Y", "M %d, %Y", "M %d %Y")
    ),
    "%a, %d %b %Y",
    "%A, %B %d, %Y",
    "%A, %d %B %Y",
]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S %z", " %H:%M:%S %Z"]
_TWITTER = "%a %b %d %H:%M:%S %z %Y"
_DATE_NAME = re.compile(r"date|day|time|created|posted|published|datum|fecha", re.IGNORECASE)


def check_format(name: Any, format: Any) -> None:
    if not (format is None or (isinstance(format, str) and (format in _EPOCHS or "%" in format))):
        raise ValueError(
            f"dates gives {format!r} for {name!r}. Give a format such as '%d/%m/%Y', or one of "
            f"{some(_EPOCHS)}."
        )


def by_format(name: str, cells: list[str | None], format: str) -> pd.Series:
    """A column in a format that the user gave."""
    values = pd.Series(cells, dtype=object)
    if format in _EPOCHS:
        unit, origin = _EPOCHS[format]
        numbers = pd.to_numeric(values.str.replace(",", "."), errors="coerce")
        days = numbers / (pd.Timedelta(days=1) / pd.Timedelta(1, unit))
        start = pd.Timestamp(0 if origin == "unix" else origin).as_unit("us")
        milliseconds = (days.where(days.abs() < 100_000) * 86_400_000).round()
        times = start + pd.to_timedelta(milliseconds, unit="ms")
    else:
        times = pd.to_datetime(values, format=format, utc=_is_zoned(format), errors="coerce")
    # A sheet may hold real dates among those that it kept as text.
    if (unread := times.isna() & values.notna()).any() and not _is_zoned(format):
        written = values.where(unread & values.str.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"))
        times = times.fillna(pd.to_datetime(written, format="ISO8601", errors="coerce"))
    if len(odd := values[times.isna() & values.notna()]):
        raise ValueError(f"Column {name!r} has {some(odd.unique())}, which is not {format!r}.")
    return times.dt.as_unit("us")


def recognised(name: str, values: list[str]) -> pd.Series | None:
    """The date of each distinct value, or a warning if only a guess could tell."""
    if all(matches := list(map(_ISO.fullmatch, values))):
        zoned = {bool(match[1]) for match in matches if match}
        times = pd.to_datetime(values, format="ISO8601", utc=True in zoned, errors="coerce")
        if len(zoned) == 1 and not times.hasnans:
            return pd.Series(times.as_unit("us"), values)
        warn(f"Column {name!r} was kept as text: a date is impossible, or only some have a zone.")
        return None
    readings = {day: _parse(values, [day + time for time in _TIMES]) for day in _DAYS}
    readings[_TWITTER] = _parse(values, [_TWITTER])
    fits = {format: times for format, times in readings.items() if times is not None}
    if fits and all(times.equals(next(iter(fits.values()))) for times in fits.values()):
        return next(iter(fits.values()))
    cause = f"could be {' or '.join(map(repr, fits))}" if fits else "have no one known format"
    example = next(iter(fits), "%d/%m/%y")
    warn(
        f"Column {name!r} was kept as text: dates such as {values[0]!r} {cause}. Write them as "
        f"year-month-day, or give their format: dates={{{name!r}: {example!r}}}."
    )
    return None


def _parse(values: list[str], formats: list[str]) -> pd.Series | None:
    """Each value by whichever format fits it: Excel leaves the time out at midnight."""
    times: dict[str, Any] = {}
    for rest in values[:1], values[1:]:  # most formats fail at the first value
        for format in formats:
            parsed = pd.to_datetime(rest, format=format, utc=_is_zoned(format), errors="coerce")
            times |= {x: t for x, t in zip(rest, parsed, strict=True) if t.year >= 1000}
            if not (rest := [value for value in rest if value not in times]):
                break
        if rest:
            return None
    if len({time.tzinfo is None for time in times.values()}) > 1:
        return None
    return pd.Series([times[value] for value in values], values).dt.as_unit("us")


def _is_zoned(format: str) -> bool:
    return "%z" in format.lower()


def warn_if_coded(name: str, column: pd.Series) -> None:
    """Warn of numbers that seem to be dates. They could as well be ids or amounts."""
    if column.dtype.kind not in "iuf" or not len(numbers := column.dropna()):
        return
    low, high, format = numbers.min(), numbers.max(), None
    if low >= 1700_01_01 and high <= 2100_12_31:
        digits = numbers.drop_duplicates().astype("int64").astype(str)
        if not pd.to_datetime(digits, format="%Y%m%d", errors="coerce").hasnans:
            format = "%Y%m%d"
    elif _DATE_NAME.search(str(name)):
        ranges = {"excel": (25_000, 55_000), "unix": (5e8, 2.5e9), "unix-ms": (5e11, 2.5e12)}
        format = next((f for f, (a, b) in ranges.items() if a <= low and high <= b), None)
    if format:
        warn(
            f"Column {name!r} was read as numbers, but seems to hold dates. To read them so, pass "
            f"dates={{{name!r}: {format!r}}}; to keep the numbers, dates={{{name!r}: None}}."
        )
