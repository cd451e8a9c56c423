"""Rebuild the release table in vllm_triage/knowledge from vLLM's source archives and wheels.

usage: python scripts/build_release_table.py ARCHIVE...

The source is parsed and never run. A release that is not given keeps its present entries, so
adding one takes only its own archive. Run build_install_table.py after this.
"""

import argparse
import tarfile
import zipfile
from itertools import chain
from pathlib import Path

from packaging.version import Version
from release_table.archive import read_archive
from release_table.flags import settings_of
from release_table.models import models_of
from release_table.packages import DOCKERFILE, facts_of, flashinfer_of, requirements_of
from release_table.refusals import refusals_of
from release_table.source import Source
from release_table.table import FOLDER, OF_THE_INDEX, Entries, Facts, read_table, write_table


def fill_from_previous(version: str, facts: Facts, entries: Entries) -> None:
    """A wheel has no Dockerfile, so the release before it stands in for that."""
    earlier = [other for other in facts if Version(other) < Version(version)]
    if not earlier:
        return
    previous = max(earlier, key=Version)
    facts[version] = {name: fact or facts[previous][name] for name, fact in facts[version].items()}
    own = {(section, entry.split()[0]) for section, entry in entries[version]}
    entries[version] |= {
        (section, entry)
        for section, entry in entries[previous]
        if section == "kernel_sources" and (section, entry.split()[0]) not in own
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("archives", nargs="+", type=Path, metavar="ARCHIVE")
    parser.add_argument("--folder", type=Path, default=FOLDER, help="where the table's files are")
    arguments = parser.parse_args()
    facts, entries = read_table(arguments.folder)
    wheels = []
    for path in arguments.archives:
        try:
            source = Source(read_archive(path))
            facts[source.version] = facts_of(source)
        except (OSError, tarfile.TarError, zipfile.BadZipFile, LookupError) as error:
            parser.error(f"{path} is not a readable vLLM archive: {error!r}")
        packages = [*requirements_of(source), *flashinfer_of(source)]
        packages += [e for e in entries.get(source.version, ()) if e[0] in OF_THE_INDEX]
        settings = set(settings_of(source))
        entries[source.version] = set(
            chain(settings, refusals_of(source, settings), models_of(source), packages)
        )
        if not source.text(DOCKERFILE):
            wheels.append(source.version)
        print(f"{source.version}: {len(entries[source.version])} entries")
    for version in sorted(wheels, key=Version):
        fill_from_previous(version, facts, entries)
    write_table(arguments.folder, facts, entries)


if __name__ == "__main__":
    main()
