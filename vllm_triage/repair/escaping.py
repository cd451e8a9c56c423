"""Take apart a log that was printed as one string, with `\\n` for its line breaks."""

import re
from itertools import islice

from vllm_triage.read.cleaning import clean
from vllm_triage.read.header import ARGUMENT_ERROR_START, HEADER, PREFIX, USAGE_START

_COLOUR = r"(?:\\(?:x1b|u001b)\[[\d;]{0,12}m){0,3}"
_NEXT_RECORD = rf"(?<!\\)\\n{_COLOUR}(?:{PREFIX}|{HEADER})"
_OF_STDERR = (
    rf'(?<!\\)\\n(?:(?:\[rank\d{{1,5}}\]: )?  File \\?"[^"]{{0,300}}/vllm/|{ARGUMENT_ERROR_START})'
    rf"|{USAGE_START}"
)
_ESCAPE = r"""\\(?:[nrt\\'"]|x1b|u001b)"""
_MEANINGS = {"n": "\n", "r": "\r", "t": "\t", "x1b": "\x1b", "u001b": "\x1b"}
# `traceback.format_exception` gives a list of strings, which scripts log as it is.
_BETWEEN_STRINGS = r"""(?<=\\n)['"](?:, ['"](?!\w+['"]: )|\]$)"""
# Up to the quotation mark that ends a field of JSON or logfmt.
_REST_OF_A_FIELD = r'(?:[^"\\]|\\.){0,20000}(?=")'
_LEAST_PROOFS = 2
_HEAD_CHARS = 300


def unescaped(text: str, *, is_record: bool) -> list[str] | None:
    """Its lines, if they are vLLM's. A record may quote a traceback, and a prompt anything."""
    if re.search(r"(?i)prompt|content|response", text[:_HEAD_CHARS].partition("\\n")[0]):
        return None
    text = re.sub(_BETWEEN_STRINGS, "", text)
    proofs = re.finditer(_NEXT_RECORD if is_record else f"{_NEXT_RECORD}|{_OF_STDERR}", text)
    if len(list(islice(proofs, _LEAST_PROOFS))) < _LEAST_PROOFS:
        return None
    text = _without_later_fields(text)
    plain = re.sub(_ESCAPE, lambda found: _MEANINGS.get(found[0][1:], found[0][1:]), text)
    return clean(plain).split("\n")


def _without_later_fields(text: str) -> str:
    """They would read as the end of the exception's message."""
    last_frame = text.rfind('File \\"')
    field = re.compile(_REST_OF_A_FIELD).match(text, last_frame) if last_frame >= 0 else None
    return text[: field.end()] if field and "\\n" not in text[field.end() :] else text
