"""Read and write the table's files. Each entry has the spans of releases that hold it."""

import json
from itertools import groupby
from pathlib import Path

from packaging.version import Version

from release_table.source import Entry

FOLDER = Path(__file__).resolve().parents[2] / "vllm_triage/knowledge"
# These sections come from the package index, and all others from the source.
OF_THE_INDEX = ("ceilings", "days")
# Only the first is loaded for every diagnosis.
FILES = {
    "releases.json": ("aliases", "defaults", "flags", "front_end", "serve_only", "variables"),
    "release_defaults.json": ("plain_defaults",),
    "release_keys.json": ("keys",),
    "release_choices.json": ("choices", "quantization", "reasoning_parsers", "tool_parsers"),
    "release_models.json": (
        "architectures",
        "model_modules",
        "model_plugins",
        "model_types",
        "removed",
    ),
    "release_packages.json": ("extras", "flashinfer", "kernel_sources", "requirements"),
    "release_installs.json": OF_THE_INDEX,
    "release_values.json": (
        "bounds",
        "capabilities",
        "closed",
        "optional",
        "strict_keys",
        "traits",
        "types",
    ),
}

Facts = dict[str, dict[str, object]]
Entries = dict[str, set[Entry]]


def read_table(folder: Path) -> tuple[Facts, Entries]:
    table: dict[str, dict] = {"releases": {}}
    for name in FILES:
        if (folder / name).exists():
            table |= json.loads((folder / name).read_bytes())
    facts = table.pop("releases")
    versions = list(facts)
    entries: Entries = {version: set() for version in versions}
    for section, rows in table.items():
        for entry, spans in rows.items():
            for first, last in (span.split("-") for span in spans.split()):
                for version in versions[versions.index(first) : versions.index(last) + 1]:
                    entries[version].add((section, entry))
    return facts, entries


def write_table(folder: Path, facts: Facts, entries: Entries) -> None:
    """One line for each release and each entry, so that a new release makes a readable diff."""
    versions = sorted(facts, key=Version)
    table: dict[str, dict] = {section: {} for sections in FILES.values() for section in sections}
    table["releases"] = {version: facts[version] for version in versions}
    for entry in sorted(set().union(*entries.values())):
        runs = groupby(versions, key=lambda version, entry=entry: entry in entries[version])
        spans = [list(run) for present, run in runs if present]
        table[entry[0]][entry[1]] = " ".join(f"{span[0]}-{span[-1]}" for span in spans)
    for name, sections in FILES.items():
        blocks = (
            f'"{section}": {{\n'
            + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in table[section].items())
            + "\n}"
            for section in (("releases", *sections) if name == "releases.json" else sections)
        )
        (folder / name).write_text("{\n" + ",\n".join(blocks) + "\n}\n", encoding="utf-8")
