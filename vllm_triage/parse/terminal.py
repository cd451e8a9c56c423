"""Follow a pasted terminal, to tell which of its lines show the end of which launch."""

import re
from typing import NamedTuple

from vllm_triage import limits
from vllm_triage.parse.jobs import JOB
from vllm_triage.parse.types import Ending

TERMINAL_LITERALS = ("@", "^Z", " cat ", " tail ")
# It may be glued to an open progress bar.
_PROMPT = r"(?<![\w.-])(?P<user_at_host>[\w.-]{1,60}@[\w.-]{1,80})[^$#%>]{0,200}[$#%>]"
# With these, the prompt is back while vLLM runs.
_DETACHES = r"(?<![&>|])&(?![&>])|\bsetsid |(?:docker|podman) .*(?:--detach|(?<= )-[it]*d[it]* )"
_SUSPENDS = rf"\^Z|{JOB}"
_SHOWS_A_FILE = r"[$#%>❯] +(?:cat|tail) (?:\S+ ){0,3}(?:\S*/)?(?P<name>[^\s/|]+)$"
# A few bare prompts may stand between a job's notice and the next command.
_LINES_TO_A_COMMAND = 4


class _Launch(NamedTuple):
    user_at_host: str
    command: str


class Terminal:
    def __init__(self) -> None:
        self._launch: _Launch | None = None
        self._job: Ending | None = None
        # That of a job whose output is shown below the shell's notice.
        self.ending_above = Ending()

    def launch(self, prompt: str, command: str) -> None:
        self._job, self.ending_above = None, Ending()
        found = re.search(_PROMPT, prompt)
        is_awaited = found and not re.search(_DETACHES, command[: limits.KEPT_LINE_CHARS])
        self._launch = _Launch(found["user_at_host"], command) if found and is_awaited else None

    @property
    def is_waiting(self) -> bool:
        return self._launch is not None or self._job is not None

    def job_has_ended(self, ending: Ending) -> None:
        self._job = ending

    def look_for_the_jobs_log(self, text: str, line: int) -> None:
        job = self._job
        if job is None:
            return
        if line - job.line > _LINES_TO_A_COMMAND:
            self._job = None
        elif found := re.search(_SHOWS_A_FILE, text[:500]):
            written = re.split(r"[\s/>]", job.text.replace("nohup", "nohup.out", 1))
            self.ending_above = job if found["name"] in written else self.ending_above

    def command_ended_by(self, text: str) -> str | None:
        """Only the next prompt counts, and only bare: a command may be another terminal's."""
        launch = self._launch
        if launch is None:
            return None
        start = text[: limits.KEPT_LINE_CHARS]
        prompt = re.search(_PROMPT, start) if launch.user_at_host in start else None
        if prompt and prompt["user_at_host"] == launch.user_at_host:
            self._launch = None
            return launch.command if prompt.end() == len(text) else None
        if re.search(_SUSPENDS, start):
            self._launch = None
        return None
