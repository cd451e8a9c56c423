"""How a log line starts: vLLM's process prefixes, level, time and location, or a bare opening."""

import re
from functools import lru_cache
from typing import NamedTuple

PREFIX = r"\((?:[\w:.= -]{1,60} )?pid=\d{1,10}(?:, ip=[\w.:-]{1,60})?\)"
RANK = r"\[rank\d{1,5}\]:"
LEVEL = "DEBUG|INFO|WARNING|ERROR|CRITICAL"
ERROR_LEVELS = ("ERROR", "CRITICAL")
_STAMP = r"\d\d-\d\d \d\d:\d\d:\d\d"
_LOCATION = r"[^\s\[\]]{1,200}:\d{1,6}"
HEADER = rf"(?:{LEVEL}) {{1,4}}{_STAMP}(?:[.,]\d{{1,9}})? \[?{_LOCATION}\]"
RECORD_START = rf"(?:{PREFIX} ?){{1,8}}(?:{RANK} ?)?(?:{HEADER})?|{HEADER}"
UVICORN_INFO = "INFO:     "
TRACEBACK = "Traceback (most recent call last)"
# What Python prints between the exceptions of a chain.
JOINTS = {
    "context": "During handling of the above exception, another exception occurred:",
    "cause": "The above exception was the direct cause of the following exception:",
}
TRACEBACK_START = r"Traceback \(most recent call last\)"
# What multiprocessing prints above the uncaught error of a child.
CHILD_HEADING = r"Process [\w-]+:$"
# A progress bar leaves its line open for whatever is written next.
LEADING_BAR = r"^.*(?:/s|/it)\]"
FRAME_START = r'File "[^"]{0,300}", line \d'
GLOG_START = r"\[?[WE]\d{3,4} \d\d:\d\d"
USAGE_START = r"usage: (?:vllm|api_server)"
ARGUMENT_ERROR_START = r"(?:vllm|vllm serve|api_server\.py): error: "
EXCEPTION_NAME = (
    r"(?:\w{1,40}\.){0,8}"
    r"(?:[A-Z]\w{0,60}(?:Error|Exception)|Exception|KeyboardInterrupt|SystemExit)"
)
# Lines without a header whose first words give them away, even where the line break is lost.
BARE_START = (
    rf"{RANK}|(?:\+ Exception Group )?{TRACEBACK_START}|{FRAME_START}|{GLOG_START}"
    rf"|{ARGUMENT_ERROR_START}|(?:INFO|ERROR|WARNING): |Process [\w-]{{1,40}}:|```"
    r"|During handling of the above|The above exception was|Exception ignored |Task exception was"
    r"|Fatal Python error|!!!!!!! Segfault|terminate called|\*\*\* SIG|slurmstepd"
    r"|Loading safetensors|Capturing CUDA graph|Processed prompts"
)
# Groups: prefixes, torch's rank, level, time stamp, location. All are optional.
LINE_START = re.compile(
    rf"((?:{PREFIX} ?){{0,8}})(?:\[rank(\d{{1,5}})\]: ?)?"
    rf"(?:({LEVEL}) {{1,4}}({_STAMP})(?:[.,]\d{{1,9}})? \[?({_LOCATION})\] ?)?"
)
# In a line that starts otherwise, LINE_START finds nothing.
FIRST_LETTERS = ("(", "[rank", *LEVEL.split("|"))
_PREFIX_PARTS = re.compile(r"\((?:([^()]*) )?pid=(\d+)(?:, ip=([^()]*))?\)")
_DAYS_BEFORE = (0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334)
_DAY = 86_400
YEAR = 365 * _DAY


def line_start(text: str) -> re.Match[str]:
    start = LINE_START.match(text)
    assert start is not None
    return start


class Author(NamedTuple):
    name: str
    pid: int
    host: str | None


@lru_cache(maxsize=1_024)
def authors(prefixes: str) -> tuple[Author, ...]:
    """The processes in a run of prefixes. The last one wrote the line."""
    return tuple(
        Author(name or "Ray worker", int(pid), host or None)
        for name, pid, host in _PREFIX_PARTS.findall(prefixes)
    )


def seconds_between(first: str | None, later: str | None) -> float | None:
    """Stamps have no year, so a large step back is New Year and a small one a late record."""
    if first is None or later is None:
        return None
    seconds = seconds_of(later) - seconds_of(first)
    return float(seconds + 365 * _DAY if seconds < -180 * _DAY else max(seconds, 0))


def signed_seconds(first: str | None, second: str | None) -> int | None:
    """Negative if the second is the earlier. They are taken to be under half a year apart."""
    if first is None or second is None:
        return None
    return (seconds_of(second) - seconds_of(first) + YEAR // 2) % YEAR - YEAR // 2


def seconds_of(stamp: str) -> int:
    day = _DAYS_BEFORE[(int(stamp[:2]) - 1) % 12] + int(stamp[3:5])
    return day * _DAY + int(stamp[6:8]) * 3_600 + int(stamp[9:11]) * 60 + int(stamp[12:14])
