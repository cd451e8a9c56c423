"""Read the version ranges that an error asks for."""

import re
from collections.abc import Iterator

from vllm_triage.knowledge.requirements import overlap
from vllm_triage.knowledge.versions import next_after

_LONGEST_MESSAGE = 4_000
_NAME = r"(?<![\w./-])(?P<name>[a-z][\w-]{1,40})"
_NUMBER = r"\d{1,4}(?:\.\d{1,4}){0,3}(?:\.post\d{1,2})?(?!\w|\.\w)"
_CLAUSE = rf"(?:[=!]= ?\d{{1,4}}(?:\.\d{{1,4}}){{0,2}}\.\*|(?:[<>=!]=|[<>]) ?v?{_NUMBER})"
_RANGE = rf"(?P<range>{_CLAUSE}(?:(?:, ?| and ){_CLAUSE}){{0,8}})"
_ASKS = r"\b(?:requires?|needs?|install|upgrade|update)(?: -U| --upgrade| to| the)? [`'\"]?"
_VERSION = r"[`'\"]? (?:version )?v?"
# A range counts only after or before a word that asks for it: "found x==1" states none.
_FORMS = (
    rf"{_NAME} ?{_RANGE}[`'\"]? is (?:required|needed)",
    rf"{_ASKS}{_NAME}(?:\[[\w,-]{{1,40}}\])?[`'\"]?(?: to)?(?: version)? ?\(?{_RANGE}",
    rf"{_ASKS}{_NAME}{_VERSION}(?P<least>{_NUMBER})(?:\+| or (?:later|newer|higher|above))",
    rf"{_ASKS}{_NAME}{_VERSION}(?P<most>{_NUMBER}) or (?:less|lower|older|earlier)",
    rf"\b(?:upgrade|update) [`'\"]?{_NAME}[`'\"]? to(?: at least)?{_VERSION}(?P<least>{_NUMBER})",
    rf"{_ASKS}at least version (?P<least>{_NUMBER}) of {_NAME}",
    rf"installed {_NAME} version \S+ is incompatible .{{0,80}} requires (?P<exact>{_NUMBER})",
)


def stated_ranges(message: str) -> Iterator[tuple[str, str]]:
    """Each word that may name a package, with its range as pip takes it."""
    for form in _FORMS:
        for found in re.finditer(form, message[:_LONGEST_MESSAGE], re.IGNORECASE | re.ASCII):
            wanted = _range_of(found.groupdict())
            if overlap(wanted):
                yield found["name"], wanted


def _range_of(groups: dict[str, str]) -> str:
    if "least" in groups:
        return f">={groups['least']}"
    if "exact" in groups:
        return f"=={groups['exact']}"
    if "most" in groups:
        # "2.2 or less" takes in 2.2.6.
        return f"<{next_after(groups['most'])}"
    return re.sub(r"[ v]", "", groups["range"].lower().replace(" and ", ","))
