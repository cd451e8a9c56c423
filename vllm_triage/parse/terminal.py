"""Follow a pasted terminal from a launch in its foreground to the return of its prompt."""

import re
from typing import NamedTuple

from vllm_triage import limits
from vllm_triage.parse.jobs import JOB

TERMINAL_LITERALS = ("@", "^Z")
# It may be glued to an open progress bar.
_PROMPT = r"(?<![\w.-])(?P<user_at_host>[\w.-]{1,60}@[\w.-]{1,80})[^$#%>]{0,200}[$#%>]"
# With these, the prompt is back while vLLM runs.
_DETACHES = r"(?<![&>|])&(?![&>])|\bsetsid |(?:docker|podman) .*(?:--detach|(?<= )-[it]*d[it]* )"
_SUSPENDS = rf"\^Z|{JOB}"


class _Launch(NamedTuple):
    user_at_host: str
    command: str


class Terminal:
    def __init__(self) -> None:
        self._launch: _Launch | None = None

    def launch(self, prompt: str, command: str) -> None:
        found = re.search(_PROMPT, prompt)
        is_awaited = found and not re.search(_DETACHES, command[: limits.KEPT_LINE_CHARS])
        self._launch = _Launch(found["user_at_host"], command) if found and is_awaited else None

    @property
    def is_waiting(self) -> bool:
        return self._launch is not None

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
