"""Collect pasted launch commands, and tell one that was run from one that is only mentioned."""

import re
from collections import deque
from dataclasses import dataclass, field

from vllm_triage import limits
from vllm_triage.parse.foreground import USER_AT_HOST, Foreground
from vllm_triage.parse.jobs import Background

COMMAND_LITERALS = ("vllm serve", " -m vllm.", "docker run ", "podman run ")

_WRAPPER = (
    r"sudo|env|time|timeout|numactl|taskset|nice|setsid|stdbuf|srun|nsys|(?:conda|poetry|pixi) run"
    r"|(?:apptainer|singularity|docker|podman|kubectl) exec"
)
_COMMAND = (
    r"(?:^ {0,40}|^[$!]|[$#%>:❯➜✗+] +|\S  |(?:&&|;) +)(?P<command>(?:[A-Z_][A-Z0-9_]*=\S* +){0,40}"
    rf"(?:(?:nohup|sudo|exec|uv run) +)?(?:(?:{_WRAPPER}) (?:[^\s;&|]{{1,200}} +){{0,30}}?)?"
    r"(?:\S{0,200}vllm serve(?= +[^\s\[`]| *$)(?! error: )"
    r"|\S{0,200}python[\d.]*(?: -u)? -m vllm\.entrypoints\.\S+|(?:docker|podman) run ).*)"
)
# A shell's prompt or trace, and the commands that prepare a launch on the same line. A bare `#`
# is a comment.
_PROMPT = (
    r"\s*(?:(?:\([\w.+/ -]{1,60}\) *){0,3}"
    rf"(?:\[?{USER_AT_HOST}[^$#%]{{0,200}}[$#%>]|(?:PS )?[A-Z]:\\[^>]{{0,200}}>"
    r"|[\w~/][\w~/.:-]{0,200} ?[$#]|[$%]|\S{0,200} ?❯|➜ +\S{1,100}(?: git:\S{1,100}(?: ✗)?)?"
    r"|\+{1,5}) +|[$!])"
)
_PREPARATION = r"(?:(?:cd|source|\.|conda activate) [^;&|]{1,200}(?:&&|;) +){0,4}"
# A script, or a reporter, says what is being run.
_ANNOUNCEMENT = (
    r"(?i)(?:[^:]|:\S){0,120}\b(?:running|executing|launching|starting|command|cmd|ran|exec)\b"
    r"[\w ]{0,30}: +"
)
_ADVICE = (
    r"(?:Warning|Error|Exception): |\b(?:WARN|WARNING|ERROR)\b"
    r"|(?i:^\W*(?:tip|hint|note|usage|example|warning|error|try|prompt|generated text|output)\b"
    r"|\b(?:you (?:can|could|may|should|must|need)|please|consider|to fix|instead|for example)\b"
    r"|\be\.g\.|\btry(?: running| this)?:)"
)
# The prompt and the variables. The search is costly at each place where a command might begin.
_LONGEST_LEAD = 2_000
_LINES_ABOVE = 8
_MOST_LINES = 200
_MOST_WAITING = 8
# A new start has said who it is by then.
_FARTHEST_FROM_A_RESTART = 60


@dataclass(slots=True, eq=False, repr=False)
class _Pasted:
    line: int
    container: str
    # Its place and wording say that it was run; a prompt or an announcement says so outright.
    was_run: bool
    introduced: bool
    lead: str
    last_line: int = 0
    parts: list[str] = field(default_factory=list)


class Commands:
    """The commands of one input, which wait for the start that follows them."""

    def __init__(self) -> None:
        # The latest one, whether or not it was run.
        self.mentioned: str | None = None
        # Both are about the latest launch.
        self.foreground, self.background = Foreground(), Background()
        self._waiting: deque[_Pasted] = deque(maxlen=_MOST_WAITING)
        self._unfinished: _Pasted | None = None
        self._above: deque[str] = deque(maxlen=_LINES_ABOVE)

    @property
    def wants_next_line(self) -> bool:
        return self._unfinished is not None or self.foreground.wants_next_line

    @property
    def wake_literals(self) -> tuple[str, ...]:
        return self.foreground.wake_literals + self.background.wake_literals

    def pass_over(self, text: str) -> None:
        """Remember a line, which may turn out to introduce a command."""
        self._above.append(text)

    def read(self, text: str, number: int, container: str, *, from_vllm: bool, busy: bool) -> None:
        """A line without a level. `busy`: a server is up, so the lines above may be unread."""
        pasted, self._unfinished = self._unfinished, None
        # A paste may have a blank line after each line.
        if pasted and pasted.container == container and number <= pasted.last_line + 2:
            text = text.strip().removeprefix("> ")
        elif found := _find(text):
            lead, text = text[: found.start("command")], found["command"]
            introduced = _introduces(lead)
            stands_alone = not (busy or lead.strip())
            is_advice = not busy and self._follows_advice(lead)
            was_run = (introduced or stands_alone) and not (from_vllm or is_advice)
            pasted = _Pasted(number, container, was_run, introduced, lead)
        else:
            return
        pasted.last_line = number
        pasted.parts.append(text.strip().removesuffix("\\").strip())
        if text.rstrip().endswith("\\"):
            self._unfinished = pasted if len(pasted.parts) < _MOST_LINES else None
            return
        command = " ".join(pasted.parts)
        names_vllm = "vllm" in command.lower()
        self.mentioned = command if names_vllm else self.mentioned
        # An image of one's own need not be named after vLLM.
        if pasted.was_run and (names_vllm or " --model " in command):
            self._waiting.append(pasted)
            self.foreground.launch(pasted.lead, command)
            self.background = Background()

    def before(self, line: int, container: str, *, is_restart: bool) -> tuple[str, ...]:
        """Those that may have caused a start at this line, likeliest first."""
        first = line - _FARTHEST_FROM_A_RESTART if is_restart else 0
        own = [
            pasted
            for pasted in self._waiting
            if first <= pasted.last_line <= line and pasted.container in ("", container)
        ]
        own.sort(key=lambda pasted: (pasted.introduced, pasted.line), reverse=True)
        return tuple(" ".join(pasted.parts) for pasted in own)

    def forget(self, line: int, container: str) -> None:
        """A command starts vLLM once."""
        for pasted in list(self._waiting):
            if pasted.last_line <= line and pasted.container in ("", container):
                self._waiting.remove(pasted)

    def _follows_advice(self, lead: str) -> bool:
        """Whether a warning or a tip runs on to this line, by a colon or by indentation."""
        if "@" in lead or lead.startswith("+"):
            return False
        below = lead
        for above in reversed(self._above):
            if not (above.endswith(":") or below.startswith((" ", "\t"))):
                break
            if re.search(_ADVICE, above[:300]) or re.search(_ADVICE, above[-300:]):
                return True
            below = above
        return False


def prompt_of(text: str) -> str | None:
    """What stands before a typed command: "" for a bare one, and None for any other line."""
    found = _find(text)
    lead = text[: found.start("command")] if found else None
    return lead if not lead or re.fullmatch(_PROMPT + _PREPARATION, lead) else None


def _find(text: str) -> re.Match[str] | None:
    start = text[:_LONGEST_LEAD]
    if not any(map(start.__contains__, COMMAND_LITERALS)) or text.startswith("usage: "):
        return None
    return re.search(_COMMAND, text[: limits.KEPT_LINE_CHARS * 4])


def _introduces(lead: str) -> bool:
    if not lead.strip():
        return False
    if re.fullmatch(f"(?:{_PROMPT})?{_PREPARATION}", lead):
        return True
    return bool(re.fullmatch(_ANNOUNCEMENT, lead)) and not re.search(_ADVICE, lead)
