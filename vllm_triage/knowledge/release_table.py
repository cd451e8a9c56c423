"""Read the files that `scripts/build_release_table.py` writes, each when it is first needed.

A section maps each of its entries to the releases that hold it, as spans: "0.7.0-0.14.1".
"""

import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

_FILE_OF = {
    section: f"release_{name}.json"
    for name, sections in {
        "defaults": "plain_defaults",
        "keys": "keys",
        "choices": "choices quantization reasoning_parsers tool_parsers",
        "models": "architectures model_modules model_plugins model_types removed",
        "packages": "extras flashinfer kernel_sources requirements",
        "installs": "ceilings days",
        "values": "bounds capabilities closed optional strict_keys traits types",
    }.items()
    for section in sections.split()
}


def rows(section: str) -> dict[str, Any]:
    return _file(_FILE_OF.get(section, "releases.json"))[section]


@cache
def names() -> tuple[str, ...]:
    """Of all releases, oldest first."""
    return tuple(rows("releases"))


@cache
def holders(spans: str) -> tuple[str, ...]:
    """The releases in these spans, oldest first."""
    place = names().index
    bounds = sorted(tuple(map(place, span.split("-"))) for span in spans.split())
    return tuple(name for first, last in bounds for name in names()[first : last + 1])


@cache
def entries(section: str, release: str) -> tuple[str, ...]:
    holding = {spans for spans in set(rows(section).values()) if release in holders(spans)}
    return tuple(entry for entry, spans in rows(section).items() if spans in holding)


def pairs(section: str, releases: Iterable[str]) -> dict[str, str]:
    """Each entry's first word, and the rest of it."""
    return dict(entry.partition(" ")[::2] for name in releases for entry in entries(section, name))


@cache
def _file(name: str) -> dict[str, dict[str, Any]]:
    table: dict[str, dict[str, Any]] = json.loads(Path(__file__).with_name(name).read_bytes())
    return table
