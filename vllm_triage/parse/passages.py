"""Group the lines without a process prefix, so that a traceback stays with one server."""

import re
from dataclasses import dataclass

from vllm_triage.parse.deaths import find_death
from vllm_triage.parse.endings import read_ending
from vllm_triage.parse.restarts import SERVER_CODE
from vllm_triage.read.header import CHILD_HEADING, JOINTS, TRACEBACK

_FAILED_KERNEL = r"Assertion .{1,300} failed"
_GOES_ON = (" ", "\t", TRACEBACK, *JOINTS.values())


@dataclass(slots=True, eq=False, repr=False)
class Passage:
    at: int
    # A child's uncaught error.
    is_childs: bool = False
    # What native code or a launcher writes as it fails.
    is_crash: bool = False
    # A shell's or a supervisor's word that something ended, and the pid that it names.
    is_notice: bool = False
    pid: int | None = None
    has_frames: bool = False
    _runs_a_program: bool = False
    _runs_the_server: bool = False

    @property
    def is_front_ends_death(self) -> bool:
        return self._runs_a_program and self._runs_the_server and not self.is_childs

    def read(self, text: str) -> None:
        if text.lstrip().startswith('File "'):
            self.has_frames = True
            self.is_childs |= "/multiprocessing/process.py" in text
            self._runs_a_program |= text.endswith("in <module>")
            self._runs_the_server |= re.search(SERVER_CODE, text[:1_000]) is not None


class Passages:
    def __init__(self) -> None:
        self._current = Passage(0)
        # Its last line that was not blank.
        self._last = ""

    def of(self, text: str, at: int) -> Passage:
        if not text:
            return self._current
        told = None if text.startswith(_GOES_ON) else read_ending(text, 0)
        if told:
            self._current = Passage(at, is_notice=True, pid=told.pid)
        elif not self._continues(text):
            is_crash = bool(find_death(text) or re.search(_FAILED_KERNEL, text[:1_000]))
            self._current = Passage(at, re.match(CHILD_HEADING, text) is not None, is_crash)
        self._current.read(text)
        self._last = text
        return self._current

    def _continues(self, text: str) -> bool:
        if text.startswith(TRACEBACK):
            return self._last in JOINTS.values() or re.match(CHILD_HEADING, self._last) is not None
        is_its_exception = self._current.has_frames and self._last.startswith(" ")
        return text.startswith(_GOES_ON) or is_its_exception
