"""Read the time that a log store puts on a record, well enough to order records by it."""

import re

ISO_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_CLOCK = r"\d\d:\d\d:\d\d(?:\.\d{1,9})?"
# journalctl writes it in the user's language.
_MONTH = r"[^\W\d_]{3,5}\.?|[ \d]?\d[月월]|Thg \d\d?"
_WEEKDAY = r"[A-Z][a-z]{2} "
# Its output modes: short, short-iso, short-full and with-unit, short-monotonic, short-unix.
JOURNAL_TIME = (
    rf"(?:{_MONTH}) [ \d]\d {_CLOCK}|{ISO_TIME}|{_WEEKDAY}\d{{4}}-\d\d-\d\d {_CLOCK} [\w+-]{{1,6}}"
    r"|\[[ \d]{5,10}\.\d{6}\]|\d{10}\.\d{6}"
)
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
MONTH_OR_WEEKDAY = f"{'|'.join(MONTHS)}|Mon|Tue|Wed|Thu|Fri|Sat|Sun"
_WRITTEN = (
    rf"(?:(?:{_WEEKDAY})?(\d{{4}})-(\d\d)-|({_MONTH}) +)(\d\d?)"
    r"[T ](\d\d):(\d\d):(\d\d)(?:[.,](\d{1,9}))?(?:([+-]\d\d):?(\d\d))?"
)
_KIBANA_TIME = rf"[A-Z][a-z]{{2}} \d\d?, \d{{4}} @ {_CLOCK}"
_AZURE_TIME = r"\d\d?/\d\d?/\d{4},? \d\d?:\d\d:\d\d(?:\.\d{1,9})? [AP]M"
# A row of a table up to the end of its time. Splunk puts a serial number first.
CSV_ROW_HEAD = (
    r'(?:"?\d{1,9}"?,(?="))?"?'
    r"(?:\d{4}-\d\d-\d\d[ T][\d:.]{8,18}(?:Z|[+-]\d\d:?\d\d| [A-Z]{3,4})?"
    rf'|\d{{13}}|{_KIBANA_TIME}|{_AZURE_TIME})"?'
)
_SECONDS = r"(?:\[ *|(?=\d{9}))(\d{1,19})(?:\.(\d{1,9}))?\]?"


def instant(time: object) -> int | None:
    """A number that grows with the time. Only those from one source can be compared."""
    text = _year_first(str(time)) if isinstance(time, str | int | float) else ""
    if found := re.match(_WRITTEN, text):
        year, month, name, day, hour, minute, second, fraction, zone, zone_minutes = found.groups()
        month = month or (MONTHS.index(name) + 1 if name in MONTHS else 0)
        days = (int(year or 0) * 12 + int(month)) * 31 + int(day)
        ahead = int(zone) * 60 + int(zone[0] + zone_minutes) if zone else 0
        whole = ((days * 24 + int(hour)) * 60 + int(minute) - ahead) * 60 + int(second)
    elif found := re.fullmatch(_SECONDS, text):
        whole, fraction = int(found[1]), found[2]
    else:
        return None
    return whole * 10**9 + int((fraction or "").ljust(9, "0"))


def _year_first(text: str) -> str:
    if " @ " in text and re.fullmatch(_KIBANA_TIME, text) and text[:3] in MONTHS:
        name, day, year, _, clock = text.replace(",", "").split()
        return f"{year}-{MONTHS.index(name) + 1:02}-{day}T{clock}"
    if text.endswith("M") and re.fullmatch(_AZURE_TIME, text):
        month, day, year, hour, minute, second, half = re.split(r"[/:]|,? ", text)
        hours = int(hour) % 12 + (12 if half == "PM" else 0)
        return f"{year}-{int(month):02}-{day}T{hours:02}:{minute}:{second}"
    return text
