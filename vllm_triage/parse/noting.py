"""Keep the lines outside any incident that signatures may want to search."""

import re
from typing import NamedTuple

from vllm_triage import limits
from vllm_triage.parse.bounded import clipped
from vllm_triage.parse.choices import INSTALLED
from vllm_triage.parse.deaths import is_omen
from vllm_triage.parse.installs import read_install
from vllm_triage.parse.origin import heading_of
from vllm_triage.parse.strays import is_stray_error
from vllm_triage.parse.types import NotedLine, ParsedProcess, ParsedRun, tick
from vllm_triage.read.header import ERROR_LEVELS, LEADING_BAR
from vllm_triage.read.literals import Literals

_SHUTTING_DOWN = re.compile(r"[Ss]hut|[Tt]erminat|[Ee]xit|Killing|[Cc]lean|No available shared")
_FROM_STDERR = re.compile(r"Warning: |\d%|INFO: +(?:Started|Waiting)|^\[?[WE]\d{3,4} |usage: ")
_DUMPED_RECORDS = 10
# What a script prints is glued to the open bar, or follows the bar's last drawing.
_LINES_AFTER_A_BAR = 2
_GLUED_ERROR = r"(?i)\berror\b|\bfailed\b"
# These words wake the reader.
_PRINTED_ERROR = r"Error:|ERROR\b|Exception\b"


class Line(NamedTuple):
    number: int
    body: str
    process: ParsedProcess
    level: str | None
    where: str | None


def printed_error(text: str) -> str | None:
    """What a script says of an error that it caught, without the bar that it may be glued to."""
    said = re.sub(LEADING_BAR, "", text[:1_000])
    is_glued = len(said) < len(text[:1_000])
    is_error = re.search(_PRINTED_ERROR, said) or (is_glued and re.search(_GLUED_ERROR, said))
    return said.strip() if is_error else None


def _breaks_into_a_batch(run: ParsedRun, line: Line) -> bool:
    is_next = run.mid_batch and line.number - run.last_bar_line <= _LINES_AFTER_A_BAR
    if not is_next or line.level or line.body.endswith("]"):
        return False
    said = printed_error(line.body)
    return said is not None and heading_of(said) is None


def note(run: ParsedRun, line: Line, triggers: Literals, *, starting: bool) -> None:
    """Once a run is serving, only errors and lines with one of `triggers` are kept."""
    text = clipped(line.body, limits.KEPT_LINE_CHARS)
    if line.where and "dump_input" in line.where and len(run.dump_input) < _DUMPED_RECORDS:
        run.dump_input.append(text)
    if (starting or INSTALLED in text) and not run.is_other_server(line.process):
        run.choices.read(line.body, has_started=run.has_started)
    in_batch = _breaks_into_a_batch(run, line)
    is_wanted = in_batch or starting or line.level in ERROR_LEVELS
    is_wanted = is_wanted or is_stray_error(text) or is_omen(text)
    is_wanted = is_wanted or bool(triggers.found_in(line.body))
    is_last_word = run.ready is None and not starting
    if run.has_started and not (is_wanted or is_last_word):
        return
    noted = NotedLine(
        line.number,
        text,
        line.process,
        line.level,
        line.where,
        run.last_stamp,
        run.phase,
        run.ready is not None,
        run.stop is not None,
        run.served_at,
        tick(),
    )
    if not run.has_started and read_install(run.install, noted):
        run.hear(line.number)
    if in_batch:
        run.batch_error = noted
    if is_wanted:
        run.noted.append(noted)
        run.chars += len(text)
        run.last_noted_at = noted.logged_at
        if text is not line.body and any(t not in text for t in triggers.found_in(line.body)):
            run.cut_line = run.cut_line or line.number
    if is_last_word:
        # Of a flood, only the last line is sure to be read.
        run.last_lines.clear()
        run.last_lines.append(noted)
    elif run.ready is None:
        _note_progress(run, noted)


def is_from_stderr(text: str) -> bool:
    return _FROM_STDERR.search(text) is not None


def _note_progress(run: ParsedRun, line: NotedLine) -> None:
    process = line.process
    run.last_lines.append(line)
    process.last_line, process.last_stamp = line.number, run.last_stamp
    process.first_stamp = process.first_stamp or run.last_stamp
    process.spoke |= line.level is not None or not process.identity.is_rank_label
    run.has_stderr = run.has_stderr or (not line.level and is_from_stderr(line.text))
    if line.level == "INFO" and not _SHUTTING_DOWN.search(line.text, 0, 200):
        process.progress_at = line.logged_at
