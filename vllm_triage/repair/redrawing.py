"""Take apart a line in which a terminal drew one text over another."""

import re
from collections.abc import Iterator

from vllm_triage.read.header import PREFIX

# Digits, and the characters of a bar or a spinner in ASCII or UTF-8.
_REDRAWN = b"0123456789 #=>.-\\|/" + bytes(range(0x80, 0x100))
_SHORT = 1_000
_ONLY_A_PREFIX = rf"(?:{PREFIX} )+"


def segments(line: str) -> list[str]:
    """A line's CR-separated parts, less the progress bars that the next one overwrites."""
    *earlier, last = "\r".join(_thinned(line.rstrip("\r"))).split("\r")
    kept = (s for s in earlier if s and not (s.endswith(("/s]", "s/it]")) and "pid=" not in s))
    parts = [*kept, last]
    if len(parts) > 1 and re.fullmatch(_ONLY_A_PREFIX, parts[0]):
        # A bar begins by returning to the margin, which parts it from the name of its process.
        return [parts[0] + s if "%" in s and "pid=" not in s else s for s in parts[1:]]
    return parts


def _may_be_one_bar(last: str, text: str) -> bool:
    """Records and answers are counted, and each process's bar shows that it is at work."""
    if any(mark in last for mark in (".py:", " HTTP/", "Error")):
        return False
    process = re.search(r"pid=\d+\D", last)
    return process is None or text.count(process[0]) == text.count("pid=")


def _thinned(text: str) -> Iterator[str]:
    """Whatever its layout, a bar is one text again and again with other numbers. The last stays."""
    if len(text) < _SHORT or "\r" not in text:
        yield text
        return
    shapes = text.encode(errors="replace").translate(None, _REDRAWN) + b"\r"
    first = shapes[: shapes.index(b"\r") + 1]
    if shapes == first * (len(shapes) // len(first)):
        last = text.rpartition("\r")[2]
        yield last if _may_be_one_bar(last, text) else text
        return
    middle = text.find("\r", len(text) // 2)
    middle = middle if middle >= 0 else text.rindex("\r")
    yield from _thinned(text[:middle])
    yield from _thinned(text[middle + 1 :])
