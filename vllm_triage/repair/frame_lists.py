"""Write out a traceback that a JSON record holds as data, as structlog's `dict_tracebacks` does."""

from itertools import pairwise

from vllm_triage.read.header import JOINTS, TRACEBACK


def as_traceback(detail: object) -> str | None:
    """None unless it is a list of exceptions. Each is followed by the one that led to it."""
    links = [link for link in _objects_in(detail) if "exc_type" in link][::-1]
    if not links:
        return None
    lines = _lines_of(links[0])
    for earlier, link in pairwise(links):
        joint = JOINTS["cause" if earlier.get("is_cause") else "context"]
        lines += ["", joint, "", *_lines_of(link)]
    return "\n".join(lines)


def _lines_of(link: dict[str, object]) -> list[str]:
    frames = (
        f'  File "{frame.get("filename")}", line {frame.get("lineno")}, in {frame.get("name")}'
        for frame in _objects_in(link.get("frames"))
    )
    error = f"{link['exc_type']}: {link.get('exc_value') or ''}".removesuffix(": ")
    return [f"{TRACEBACK}:", *frames, error]


def _objects_in(value: object) -> list[dict[str, object]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
