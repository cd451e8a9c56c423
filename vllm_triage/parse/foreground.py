"""Follow a pasted terminal from a launch in its foreground to the return of its prompt."""

import re
from typing import NamedTuple

from vllm_triage import limits
from vllm_triage.parse.jobs import JOB
from vllm_triage.parse.types import Ending, tick

# A prompt is looked for by the first of these that it holds. Users' prompts are full of them all.
PROMPT_MARKS = ("@", "➜", "❯", "$", "#")
USER_AT_HOST = r"[\w.-]{1,60}@[\w.-]{1,80}"
# It may be glued to an open progress bar.
_PROMPT = rf"(?<![\w.-])(?P<name>{USER_AT_HOST})[^$#%>]{{0,200}}[$#%>]"
_PLAIN_PROMPT = r"(?P<name>[^$#❯@]{0,200}[$#❯]|➜ +[^\s@]{1,100}(?: git:\S{1,100}(?: ✗)?)?) "
# With these, the prompt is back while vLLM runs.
_DETACHES = r"(?<![&>|])&(?![&>])|\bsetsid | --detach| -[it]{0,2}d[it]{0,2} "
# A shell's trace and a script's announcement leave out the `&`. A task runner's echo does not.
_TRACES_OR_ANNOUNCES = r"^\s*\+|: +$"
_SUSPENDS = rf"\^Z|{JOB}"
_ASKS_FOR_THE_CODE = "echo $?"


class _Launch(NamedTuple):
    # What its prompt will show again: user and host, or else the whole of it.
    prompt_name: str
    command: str


class Foreground:
    def __init__(self) -> None:
        self._launch: _Launch | None = None
        self.wants_next_line = False
        # Whatever started this command can do nothing else until it ends.
        self.awaited: str | None = None

    @property
    def wake_literals(self) -> tuple[str, ...]:
        if self._launch is None:
            return ()
        return next(mark for mark in PROMPT_MARKS if mark in self._launch.prompt_name), "^Z"

    def launch(self, prompt: str, command: str) -> None:
        is_shown_whole = not re.search(_TRACES_OR_ANNOUNCES, prompt)
        is_awaited = is_shown_whole and not re.search(_DETACHES, command[: limits.KEPT_LINE_CHARS])
        self.awaited = command if is_awaited else None
        found = re.search(_PROMPT, prompt) or re.match(_PLAIN_PROMPT, prompt)
        self._launch = _Launch(found["name"], command) if found and is_awaited else None

    def command_ended_by(self, text: str) -> str | None:
        """Only the next prompt counts. With any other command, it may be a second terminal's."""
        launch = self._launch
        if launch is None:
            return None
        start = text[: limits.KEPT_LINE_CHARS]
        if (typed := _typed_at(launch.prompt_name, start)) is not None:
            self._launch, self.wants_next_line = None, typed == _ASKS_FOR_THE_CODE
            return launch.command if typed in ("", _ASKS_FOR_THE_CODE) else None
        if re.search(_SUSPENDS, start):
            self._launch = None
        return None

    def echoed_code(self, text: str, line: int) -> Ending | None:
        """0 says nothing, since it may be that of a pipeline's last program."""
        was_asked, self.wants_next_line = self.wants_next_line, False
        if not (was_asked and re.fullmatch(r"[1-9]\d{0,2}", text)):
            return None
        return Ending(None, int(text), line, f"exit code {text}", of_job=True, told_at=tick())


def _typed_at(prompt_name: str, text: str) -> str | None:
    """None if the line is not that prompt."""
    if "@" not in prompt_name:
        is_prompt = f"{text} ".startswith(f"{prompt_name} ")
        return text[len(prompt_name) :].strip() if is_prompt else None
    named_at = text.find(prompt_name)
    prompt = re.compile(_PROMPT).match(text, named_at) if named_at >= 0 else None
    return text[prompt.end() :].strip() if prompt and prompt["name"] == prompt_name else None
