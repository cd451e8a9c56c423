"""What each process of several servers has said, as far as it shows to which it belongs."""

import re
from dataclasses import dataclass, field

from vllm_triage.facts import DEFAULT_PORT
from vllm_triage.parse import progress
from vllm_triage.parse.answers import answer_in
from vllm_triage.parse.origin import heading_of
from vllm_triage.parse.roles import Identity, identify
from vllm_triage.parse.routine import THROUGHPUT, quotes_a_user
from vllm_triage.read.header import ERROR_LEVELS, TRACEBACK

# A child names its model within its first lines.
_KEPT_LINES = 40
_KEPT_CHARS = 400
_MODEL = r"\bmodel(?:_tag)?(?:': |=)'([^']{1,300})'"
_RENDEZVOUS = r"\bdistributed_init_method=(\S+)"
_PORT = r"(?:'port': |\bport=)(\d{1,5})\b"


@dataclass(slots=True, eq=False, repr=False)
class ProcessVoice:
    """Fields that end in `_at` hold ticks, and 0 for never."""

    name: str
    pid: int
    host: str | None
    # The pid that a journal gives: its own, or that of a relay such as `docker run`.
    writer: int | None
    first_at: int
    last_at: int = 0
    # The log's latest stamp at its first line on stdout, and at its last line.
    first_stamp: str | None = None
    last_stamp: str | None = None
    opening_at: int = 0
    # The number of that line, or else of its first.
    first_line: int = 0
    record_at: int = 0
    answer_at: int = 0
    error_at: int = 0
    # It last got ready or showed work.
    life_at: int = 0
    ready_at: int = 0
    # It logged an error that ends a process, and one that ends a start.
    died_at: int = 0
    failed_to_start: bool = False
    model: str | None = None
    port: str | None = None
    # The address at which the ranks of one server meet.
    rendezvous: str | None = None
    first_lines: list[str] = field(default_factory=list)

    @property
    def identity(self) -> Identity:
        return identify(self.name)

    @property
    def last_stdout_at(self) -> int:
        return max(self.record_at, self.answer_at)

    def names(self, model: str | None) -> bool:
        whole = model and rf"(?<![\w/.-]){re.escape(model)}(?![\w/-]|\.\w)"
        return bool(whole and re.search(whole, "\n".join(self.first_lines)))

    def is_sibling_of(self, other: "ProcessVoice") -> bool:
        return self.rendezvous is not None and self.rendezvous == other.rendezvous

    def read_arguments(self, text: str) -> None:
        model, port = re.search(_MODEL, text), re.search(_PORT, text)
        self.model, self.port = model[1] if model else None, port[1] if port else str(DEFAULT_PORT)

    def is_reborn_by(self, body: str) -> bool:
        """A second banner is that of a later start, which has got the same pid."""
        if self.port is None or "version " not in body or quotes_a_user(body):
            return False
        return any(cue.mark == "banner" for cue, _ in progress.find_cues(body, "serving"))

    def end(self) -> None:
        """Its last lines may already have been those of the later start."""
        self.last_at = self.record_at = max(self.opening_at, self.life_at, self.error_at)

    def hear(self, start: re.Match[str], number: int, at: int, latest_stamp: str | None) -> None:
        body = start.string[start.end() :]
        self.first_line = self.first_line or number
        self.last_at, self.last_stamp = at, latest_stamp
        if not self.last_stdout_at:
            self.first_stamp = latest_stamp
        if start[4]:
            self.record_at = at
        if is_an_error(start):
            self.error_at = at
            if (heading := heading_of(body[:_KEPT_CHARS])) and heading.reach == "process":
                self.died_at = at
                self.failed_to_start |= heading.builds_engine
        elif not self.identity.is_sole_front_end:
            if len(self.first_lines) < _KEPT_LINES:
                self.first_lines.append(body[:_KEPT_CHARS])
                found = re.search(_RENDEZVOUS, self.first_lines[-1])
                self.rendezvous = found[1] if found else self.rendezvous
        elif answer := answer_in(body):
            self.answer_at, self.ready_at = at, self.ready_at or at
            self.life_at = at if answer.result == "ok" else self.life_at
        elif not quotes_a_user(body):
            self._follow_cues(body, number, at)

    def _follow_cues(self, body: str, number: int, at: int) -> None:
        is_up = THROUGHPUT in body
        for cue, _ in progress.find_cues(body, "start-up"):
            if cue.mark in progress.OPENINGS and not self.opening_at:
                self.opening_at, self.first_line = at, number
            # From 0.31 on, uvicorn's own lines have no prefix.
            is_up |= cue.mark == "ready" or cue.phase == "http"
            if cue.mark == "arguments":
                self.read_arguments(body)
        if is_up:
            self.life_at, self.ready_at = at, self.ready_at or at


def is_an_error(start: re.Match[str]) -> bool:
    """For LINE_START's match in a line."""
    if level := start[3]:
        return level in ERROR_LEVELS
    return start.string.startswith(TRACEBACK, start.end())
