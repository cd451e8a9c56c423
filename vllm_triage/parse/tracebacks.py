"""Collect the lines of one incident: frames, an exception, its message, and further links."""

import re
from typing import Literal

from vllm_triage import limits
from vllm_triage.parse.bounded import clipped, trim
from vllm_triage.parse.origin import heading_of
from vllm_triage.parse.prose import is_prose
from vllm_triage.parse.types import Incident, Link, LinkRelation
from vllm_triage.read.header import CHILD_HEADING, TRACEBACK
from vllm_triage.repair.margins import shape_of

FRAME = re.compile(r'\s*File "[^"]{0,1000}", line \d+(?:, in|$)')
# A frame in the margin of an exception group, or as IPython, pytest or rich prints it; and the
# first of pretty_errors, whose others look like any output.
OTHER_FRAME = re.compile(
    r' *\| +File "[^"]{0,1000}", line \d+, in|'
    r"File [/~]\S{1,500}\.py:\d+(?:, in |$)|/\S{1,500}\.py in [\w.<>]+\("
    r"|\S{1,500}\.py:\d+: in [\w<>]+$|│ (?:❱ +\d+ |/\S{1,500}\.py:\d+ in )"
    r"|\w{1,100}\.py \d+ <module>$"
)
_PYTEST_MARK = re.compile(r"E(?: {3,}|$)")
_EXCEPTION = re.compile(
    r"((?:[\w<>]{1,80}\.){0,12}(?:RayTaskError\([\w.]{1,80}\)|\w{1,80}))(?::(?: |$)|$)"
)
_EXCEPTION_NAME = re.compile(
    r"(?:Error|Exception|Interrupt|Exit|Group|Failed|Timeout|Iteration|Unsupported|Warning"
    r"|Traceback|\.Empty|\.\w*error|\.timeout|\))$"
)
_CHAINING: dict[str, LinkRelation] = {
    "During handling of the above exception": "context",
    "The above exception was the direct cause": "cause",
}
_CHAINING_STARTS = tuple(_CHAINING)
_GROUP_MARGIN = re.compile(r" *(?:\| ?|\+[-+ \d.]*$|\+ )")
# Bare lines that are someone else's output, not the rest of a message.
_FOREIGN_LINE = re.compile(
    r"(?:INFO|WARNING|ERROR|DEBUG|CRITICAL)\b|\[?[IWEF]\d{3,4} \d\d:|\[?\d{4}-\d\d-\d\d[ T]\d"
    rf"|\S+:\d+: \w*Warning: |{CHILD_HEADING}|Exception (?:ignored|in thread|in callback)"
    r"|Task exception was|--- Logging error|Error in (?:atexit|sys.excepthook|sitecustomize)"
    r"|```|~~~\w*$|</\w+>|#{1,4} |={3}|-{20}|_{10}|\S+\.py:\d+: \w+$|usage: "
    r"|[^|]{0,80}\d%(?:\|| Completed)|\[\w+\] "
    r"|(?:\(\S+\) )?(?:\S+@\S+|\[\S+@[^\]]+\])[$#](?: |$)|\$ |Name: {2}|[\[{]$|JobID "
    r"|Loading safetensors|Collecting environment|\+-{10}|NAME +READY |CONTAINER ID "
    r"|\s*(?:\[end of output\]|[Nn]ote: This error originates|error: subprocess-exited|× |hint: )"
    r"|Extension modules: |\[[IWEF] (?:\w+\.cpp:\d|\d+[-:]\d\d)|Uncaught exception\. Entering"
    r"|\s*at \S+\.py:\d+ in \w+$|Set the environment variable HYDRA_FULL_ERROR|curl: \(\d"
    r'|[\d.]{7,15} - - \[[^\]]{1,40}\] "'
)
_NATIVE_STACK = (
    *('File "', "frame #", "Current thread", "Thread 0x", "Stack (", "Python runtime state"),
    *(
        "Exception raised from",
        "Search for `",
        "CUDA kernel errors",
        "For debugging",
        "Compile with",
    ),
)
# What a reporter, Colab or IPython puts in place of frames.
_GAP = r"\s*(?:[\[(<]?(?:\.{3,}|…+)[\])>]?|\d+ frames|\[\.\.\. skipping .*)\s*$"
# rich's log handler wraps a frame's heading at a space, and a long path anywhere.
_UNFINISHED_FRAME = r'\s*File(?: (?P<path>"[^"]{0,999})| "[^"]*",(?: line(?: \d+,(?: in)?)?)?)?'
_RAISES_A_LITERAL = r"""raise ([\w.]{1,80})\((["'])((?:(?!\2).){1,500})\2\)"""
# Below the Rust front end's error stand its causes, or the arguments that it refuses.
_GOES_ON_AFTER_EXIT = r"$|Caused by[^:]{0,60}:$| {2,}(?!File \S)\S|- \w+$"
_BLANKS_THAT_END_A_MESSAGE = 6

Style = Literal["python", "notebook", "rich", "group"]
_STYLE_BY_MARGIN: dict[str, Style] = {"| ": "group", "│ ": "rich"}


def split_exception(text: str) -> tuple[str, str] | None:
    """The type and the message of a line that could be an exception's."""
    found = _EXCEPTION.match(text)
    return (found[1], text[found.end() :]) if found else None


def exception_in_repr(text: str, number: int) -> Link | None:
    """The V0 engine logs an exception's `repr`, above its traceback or alone."""
    found = re.match(r"(\w{1,60}Error|\w{0,60}Exception)\((.*?)\)?$", text)
    return (
        Link(type=found[1], message_lines=[found[2].strip("'\"")], line=number) if found else None
    )


def is_exception_name(name: str) -> bool:
    return _EXCEPTION_NAME.search(name) is not None


def continues_an_exit(text: str) -> bool:
    return re.match(_GOES_ON_AFTER_EXIT, text) is not None


class OpenIncident:
    """An incident that may still get lines."""

    __slots__ = (
        "_announced", "_is_whole", "blanks", "chained", "fast_key", "headless", "incident",
        "link", "margin", "quiet_sweeps", "style", "swept_line",
    )  # fmt: skip

    def __init__(self, incident: Incident, opening: str = "", margin: str = "") -> None:
        self.incident = incident
        self.link = incident.links[-1]
        self.style = _style_of(opening)
        # It began at a frame: the top was cut off, or it is a stack dump and no failure at all.
        self.headless = self.link.lacks_top = incident.form == "traceback" and not opening
        # What an unknown logger put before "Traceback", and may put before every line.
        self.margin = shape_of(margin)
        # A notebook puts the exception's name before "Traceback".
        name = re.match(r"(\w{1,80}) {2,}Traceback", opening) if self.style == "notebook" else None
        self._announced = Link(type=name[1], message_lines=[""]) if name else None
        # No line can add to the message. Without one, Python writes no colon after the name.
        self._is_whole = False
        self.chained: LinkRelation | None = None
        self.blanks = 0
        self.fast_key: str | None = None
        self.swept_line: str | None = None
        self.quiet_sweeps = 0

    @property
    def in_frames(self) -> bool:
        return self.link.type is None

    def take(self, text: str, number: int) -> bool:
        """Add the line if it belongs to this incident."""
        if self.margin and shape_of(text[: len(self.margin)]) == self.margin:
            text = text[len(self.margin) :]
        if self.headless and not self.link.frame_lines:
            self.style = _STYLE_BY_MARGIN.get(text.lstrip()[:2], self.style)
        if self.style == "group" and (margin := _GROUP_MARGIN.match(text)):
            text = text[margin.end() :]
        elif self.style == "group" and text.startswith(TRACEBACK):
            # Outside the margin the group is over, and this is a later link or another error.
            self.style = "python"
        if text.startswith("E ") and (mark := _PYTEST_MARK.match(text)):
            text = text[mark.end() :]
        text = clipped(text, limits.KEPT_LINE_CHARS)
        if self.link.type is None:
            return self._take_in_frames(text, number)
        if self.incident.form == "native":
            return self._take_in_native(text)
        if self.incident.form == "exit":
            return self._take_in_exit(text)
        return self._take_in_message(text, number)

    def complete(self) -> None:
        """If the exception's line never came, the line above the frames or the last may name it."""
        if not self.in_frames:
            return
        incident = self.incident
        if announced := exception_in_repr(incident.heading, incident.first_line) or self._announced:
            link = self.link
            link.type, link.message_lines = announced.type, announced.message_lines
            link.line = incident.first_line
        elif incident.heading and (incident.where or "").startswith("engine.py"):
            # The V0 engine logs the text of the error that ends its start above the frames.
            self.link.type, self.link.message_lines = "", [incident.heading]
            self.link.line = incident.heading_line or incident.first_line
        elif raised := re.fullmatch(_RAISES_A_LITERAL, _last_statement(self.link)):
            self.link.type, self.link.message_lines = raised[1], [raised[3]]

    def trim(self) -> None:
        trimmed = trim(self.link.frame_lines, limits.TRACEBACK_LINES)
        trimmed |= trim(self.link.message_lines, limits.MESSAGE_LINES)
        self.incident.trimmed |= trim(self.incident.links, limits.CHAIN_LINKS) or trimmed

    def _take_in_frames(self, text: str, number: int) -> bool:
        lines = self.link.frame_lines
        if TRACEBACK in text and not text.startswith(("    ", "│")):
            return not lines or self.style == "group"
        if not text.startswith("  ") and re.match(_GAP, text):
            self.link.has_gap = True
            lines += [text] if lines else []
            return True
        if text.startswith(("  ", "\t")) or not text.strip():
            lines.append(text)
            self.link.line = number
            return True
        parts = split_exception(text.strip())
        # Where indentation survives, the first line at the margin is the exception.
        indented = self.style == "python" and bool(lines) and lines[0].startswith("  ")
        is_foreign = self.incident.level is None and _FOREIGN_LINE.match(text)
        if parts and (
            is_exception_name(parts[0]) or (not is_foreign and _may_be_class(parts, indented))
        ):
            self.link.type, self.link.line = parts[0], number
            self.link.message_lines.append(parts[1])
            self._is_whole = ":" not in text or parts[0] == "KeyboardInterrupt"
            return True
        if is_foreign:
            return False
        if lines and (joined := _joined_frame(lines[-1], text)):
            lines[-1] = joined
            return True
        if indented:
            return self._take_repr(text, number)
        lines.append(text)
        return True

    def _take_repr(self, text: str, number: int) -> bool:
        """A script may print the frames and the exception apart."""
        is_statement = self.link.frame_lines[-1].endswith("raise")
        found = exception_in_repr(text, number) if text.endswith(")") and not is_statement else None
        if found:
            link = self.link
            link.type, link.message_lines, link.line = found.type, found.message_lines, number
            self._is_whole = True
        return found is not None

    def _take_in_message(self, text: str, number: int) -> bool:
        stripped = text.strip()
        if not stripped:
            self.blanks += 1
            return self.blanks < _BLANKS_THAT_END_A_MESSAGE or self.incident.level is not None
        if stripped.startswith(_CHAINING_STARTS):
            if len(self.link.message_lines) > 1 and self.link.message_lines[-1] == '"""':
                # That closes the quotation of a pool worker's traceback.
                self.link.message_lines.pop()
            self.chained = next(v for k, v in _CHAINING.items() if stripped.startswith(k))
            self.blanks = 0
            return True
        if TRACEBACK in text:
            if not (self.chained or self._quotes_a_traceback(text)):
                return False
            if self.chained and self.incident.form == "lone":
                # A chain's first exception has no frames if it was never raised.
                self.incident.form = "traceback"
            self._add_link(self.chained or "nested")
            if self.style != "group":
                self.style = _style_of(text)
            return True
        if self.chained and stripped.startswith("ray::"):
            # Ray names its task in place of each link's heading.
            return True
        if self.chained or (FRAME.match(text) and "ray.exceptions" in (self.link.type or "")):
            # A link that was never raised has no heading, and Ray prints a remote one without.
            if not (FRAME.match(text) or split_exception(stripped)):
                return False
            self._add_link(self.chained or "nested")
            self.link.lacks_top = True
            return self._take_in_frames(text, number)
        # A line without a prefix may be the wrapped end of another process's line above it.
        is_apart = len(self.link.message_lines) == 1 and number > self.link.line + 1
        is_apart = (is_apart and self.incident.process.pid is None) or self.blanks > 0
        if self.incident.level is None and (
            self._is_whole
            or _FOREIGN_LINE.match(text)
            or is_prose(text, self.link, after_blank=is_apart)
        ):
            return False
        self.link.message_lines += [""] * min(self.blanks, 1) + [text]
        self.blanks = 0
        return True

    def _take_in_native(self, text: str) -> bool:
        stripped = text.strip()
        if stripped.startswith("what():"):
            self.link.message_lines.append(stripped)
        elif stripped.startswith(_NATIVE_STACK):
            self.link.frame_lines.append(text)
        else:
            return not stripped
        return True

    def _take_in_exit(self, text: str) -> bool:
        """The causes join the first line, since that is what a summary or a fingerprint reads."""
        if not continues_an_exit(text):
            return False
        if text and not text.startswith("Caused by"):
            said = self.link.message_lines[0].removesuffix(":")
            cause = re.sub(r"^(?:\d+: |- )", "", text.strip())
            self.link.message_lines[0] = clipped(f"{said}: {cause}", limits.KEPT_LINE_CHARS)
        return True

    def _quotes_a_traceback(self, text: str) -> bool:
        if self.incident.level is not None or self.style == "group" or text.startswith("  "):
            return True
        heading = heading_of(self.incident.heading)
        is_outlived = heading and heading.reach in ("clean-up", "background", "request")
        last = self.link.message_lines[-1].rstrip()
        if is_outlived and len(self.link.message_lines) > 1 and last.endswith(":"):
            # The program went on, printed a line of its own, and then died.
            return False
        quoted = any("raised in subprocess" in line for line in self.link.message_lines[:1])
        return last.endswith((":", '"""')) or (quoted and len(self.link.message_lines) < 20)

    def _add_link(self, relation: LinkRelation) -> None:
        self.trim()
        self.link = Link(relation)
        self.incident.links.append(self.link)
        self.chained, self.blanks = None, 0


def _joined_frame(start: str, text: str) -> str | None:
    """A web page swallows `<module>`, so a statement may follow "in" too."""
    found = re.fullmatch(_UNFINISHED_FRAME, start)
    if found is None or (start.endswith(" in") and not re.fullmatch(r"[\w<>]+", text)):
        return None
    return start + text if found["path"] else f"{start} {text}"


def _last_statement(link: Link) -> str:
    return next((line.strip() for line in link.frame_lines[:-4:-1] if line.strip(" ^~")), "")


def _may_be_class(parts: tuple[str, str], indented: bool) -> bool:
    """For a name that does not end as exceptions' names do."""
    module, _, name = parts[0].rpartition(".")
    camel_case = name[0].isupper() and not name.isupper()
    return camel_case and (
        bool(module and (indented or parts[1])) or (indented and not name.istitle())
    )


def _style_of(opening: str) -> Style:
    if "Exception Group" in opening:
        return "group"
    if "─" in opening:
        return "rich"
    return "python" if not opening or f"{TRACEBACK}:" in opening else "notebook"
