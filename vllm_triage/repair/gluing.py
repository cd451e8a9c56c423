"""Take apart a line that holds several: a record glued to a progress bar, or a flattened paste."""

import re
from collections.abc import Iterator
from itertools import pairwise

from vllm_triage.read.header import BARE_START, EXCEPTION_NAME, LINE_START, RECORD_START
from vllm_triage.repair.quoting import STRING

# Patterns stay uncompiled until a log needs them, which few do.
_PROMPT = rf"(prompt: |'(?:content|prompt)': )(?:{STRING})"
# How the lines that matter begin, for a paste in which nothing else marks where they did.
_BARE_START = (
    rf"(?<= )(?:{BARE_START}"
    rf"|(?<!raise )(?<!except )(?<!, )(?<!\bwith ){EXCEPTION_NAME}(?=:| |$)"
    r"|[\w./-]{1,200}: line \d+: |/[\w./-]{1,200}\.py:\d+: \w+Warning"
    r"|/[\w./-]{1,200}/python[\d.]*: )"
)
_TRACEBACK_AFTER_BAR = r"(?<=/s\]|it\])(?:\[rank\d+\]: )?Traceback \(most"
_FLAT_TRACEBACK = re.compile(r'most recent call last\): +[\[(A-Z]|", line \d+, in \S+ .*File "')
# NumPy writes a stack with no line break above its first frame.
_NUMPYS_STACK = (
    r'((.{0,300})Traceback \(most recent call last\):)(  File "[^"]*", line \d+, in \S+)'
)
_BEFORE_EXCEPTION = ('File "', "During handling", "The above exception")


def may_be_glued(text: str, body: str) -> bool:
    """A cheap test of a line, given what follows its own prefixes and header."""
    if "pid=" in body or ".py:" in body or "call last" in body or '", line ' in body:
        return True
    return len(text) == len(body) and (": error: " in body or "INFO: " in body[1:])


def unglue(text: str) -> list[str]:
    """The lines in a line; just the line itself if it is one."""
    if "last):  File" in text and (stack := re.fullmatch(_NUMPYS_STACK, text)):
        return [stack[1], stack[2] + stack[3]]
    if "prompt" in text or "'content': " in text:
        # A prompt may quote a log. That it was there is all that matters about it.
        text = re.sub(_PROMPT, r"\1''", text)
    starts = [
        found.start() for found in re.finditer(f"{RECORD_START}|{_TRACEBACK_AFTER_BAR}", text)
    ]
    pieces = _cut(text, starts)
    flattened = len(pieces) > 3 or _FLAT_TRACEBACK.search(text[:100_000]) or "usage: " in text
    if not flattened or "\\n  File " in text:
        return pieces
    return [line for piece in pieces for line in _bare_lines(piece)]


def _bare_lines(piece: str) -> Iterator[str]:
    starts: list[int] = []
    for found in re.finditer(_BARE_START, piece):
        line_start = starts[-1] if starts else 0
        own = LINE_START.match(piece, line_start)
        body = own.end() if own else line_start
        if piece[body : found.start()].strip() and not _inside_message(piece, body, found[0]):
            starts.append(found.start())
    for line in _cut(piece, starts):
        # A frame's statement was on the line below it.
        frame = re.search(r'^(.{0,300}?)File "[^"]*", line \d+, in(?: <?[\w.]+>?)?', line)
        if frame and line[frame.end() :].strip():
            yield line[: frame.end()]
            yield f"{frame[1]}  {line[frame.end() :].strip()}"
        else:
            yield line


def _inside_message(piece: str, body: int, opening: str) -> bool:
    """An exception's name starts a line only after a frame; elsewhere it is just a word."""
    is_exception = opening.endswith(("Error", "Exception", "Interrupt", "Exit"))
    return is_exception and not piece[body : body + 40].lstrip().startswith(_BEFORE_EXCEPTION)


def _cut(text: str, starts: list[int]) -> list[str]:
    edges = [0, *starts, len(text)]
    pieces = (text[start:end].rstrip() for start, end in pairwise(edges))
    return [piece for piece in pieces if piece]
