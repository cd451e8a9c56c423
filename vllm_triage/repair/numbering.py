"""Lead back from the order in which lines were parsed to their places in the user's file."""

import re
from array import array
from collections.abc import Mapping, Sequence
from typing import TypeVar

from pydantic import BaseModel

from vllm_triage.model import Report, Run

_AnyModel = TypeVar("_AnyModel", bound=BaseModel)
_LINE_FIELDS = ("line", "first_line", "last_line")


class Numbering:
    """The parser counts the held lines from 1, and later ones on from there."""

    def __init__(self, places: Sequence[int] = ()) -> None:
        self._places = array("q", places)
        self.shift = len(places) + 1 - max(places) if places else 0

    def __bool__(self) -> bool:
        return bool(self._places)

    def place_of(self, number: int) -> int:
        if number > len(self._places):
            return number - self.shift
        return self._places[number - 1] if number > 0 else number


def renumbered(report: Report, numberings: Mapping[str, Numbering]) -> Report:
    """`numberings` has one for each source. What names no source is in the first."""
    if not any(numberings.values()):
        return report
    first = next(iter(numberings.values()))
    runs = [_run_renumbered(run, first, numberings) for run in report.runs]
    return report.model_copy(update={"runs": runs})


def _run_renumbered(run: Run, own: Numbering, numberings: Mapping[str, Numbering]) -> Run:
    run = _part_renumbered(run, own, numberings)
    first, last = sorted((run.first_line, run.last_line))
    notes = [
        re.sub(r"(?<=\bat line )\d{1,12}", lambda at: str(own.place_of(int(at[0]))), note, count=1)
        for note in run.notes
    ]
    return run.model_copy(update={"first_line": first, "last_line": last, "notes": notes})


def _part_renumbered(
    part: _AnyModel, own: Numbering, numberings: Mapping[str, Numbering]
) -> _AnyModel:
    """A copy, since a session that is followed reports the same runs again."""
    own = numberings.get(getattr(part, "source", None) or "", own)
    changes: dict[str, object] = {}
    for name, value in part:
        if name in _LINE_FIELDS and isinstance(value, int):
            changes[name] = own.place_of(value)
        elif isinstance(value, BaseModel):
            changes[name] = _part_renumbered(value, own, numberings)
        elif isinstance(value, list) and value and isinstance(value[0], BaseModel):
            changes[name] = [_part_renumbered(item, own, numberings) for item in value]
    return part.model_copy(update=changes)
