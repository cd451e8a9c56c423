"""The tables that classify any error: kinds and sites, and the files of the others."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from vllm_triage.errors import SignatureError
from vllm_triage.library.index import read_toml
from vllm_triage.model import Category, Phase

_FOLDER = Path(__file__).resolve().parent.parent / "tables"
_SEARCHED_CHARS = 5_000

Row = TypeVar("Row", bound=NamedTuple)


class Kind(NamedTuple):
    name: str
    pattern: str
    category: Category | None = None
    also: Sequence[Category] = ()
    summary: str | None = None
    remedies: Sequence[str] = ()

    def allows(self, category: Category | None) -> bool:
        return not (self.category or self.also) or category in (self.category, *self.also)


class Place(NamedTuple):
    """A row of the table of sites."""

    name: str
    path: str
    conduit: bool = False
    category: Category | None = None
    firm: bool = False
    of_engine: bool = False
    remedies: Sequence[str] = ()


@cache
def table(name: str) -> dict[str, Any]:
    try:
        return read_toml(_FOLDER / f"{name}.toml")
    except ValueError as error:
        raise SignatureError(f"tables/{name}.toml: {error}") from error


def rows_of(shape: type[Row], file: str, rows: Mapping[str, Any]) -> dict[str, Row]:
    for name, row in rows.items():
        if unknown := row.keys() - shape._fields:
            from vllm_triage.library.spelling import nearest

            key = min(unknown)
            hint = nearest(key, shape._fields) or "; the top of the file lists the keys"
            raise SignatureError(f"tables/{file}.toml: {name}.{key}: there is no such key{hint}")
    make: Callable[..., Row] = shape
    return {name: make(name, **row) for name, row in rows.items()}


@cache
def kinds() -> dict[str, Kind]:
    return rows_of(Kind, "kinds", table("kinds"))


@cache
def places() -> dict[str, Place]:
    return rows_of(Place, "sites", table("sites"))


def kind_of(text: str) -> Kind:
    text = text[:_SEARCHED_CHARS]
    return next(kind for kind in kinds().values() if re.search(kind.pattern, text))


@lru_cache(maxsize=2_048)
def place_of(path: str) -> Place | None:
    path = f"/{path}"[-400:]
    return next((place for place in places().values() if re.search(place.path, path)), None)


def category_of_phase(phase: Phase | None) -> Category | None:
    category: Category | None = table("features")["phases"].get(phase)
    return category


def said_remedies() -> Sequence[str]:
    return list(table("advice")["said"])


def clue_remedies() -> Sequence[str]:
    return list(table("advice")["clues"])


def blamed_remedies() -> Sequence[str]:
    return list(table("advice")["blamed"])


def general_remedies() -> Sequence[str]:
    return list(table("advice")["general"])


def closing_remedies() -> Sequence[str]:
    return list(table("advice")["closing"])
