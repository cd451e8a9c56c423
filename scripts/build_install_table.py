"""Add to the release table the packages that were current when each release came out.

usage: python scripts/build_install_table.py [VERSION...]

Most of vLLM's requirements have no upper bound, so the same install gets other packages later,
and often fails on them. `uv` resolves each release against its configured index, which must give
upload times. Nothing is built or installed. Without a version, the releases that lack a day are
done.
"""

import argparse
import re
import subprocess
import sys
from bisect import bisect_left
from collections.abc import Iterator
from datetime import date, datetime, timedelta, timezone
from pathlib import Path

from packaging.version import Version
from release_table.source import Entry
from release_table.table import FOLDER, OF_THE_INDEX, Entries, read_table, write_table

_BEFORE_EVERY_RELEASE = date(2024, 12, 1)
# A package that a release needs may be published a little after it.
_DAYS_OF_GRACE = 14
_COMPILE = (
    "uv pip compile - --quiet --no-build --no-annotate"
    " --python-version 3.12 --python-platform x86_64-manylinux_2_35"
)


def resolve(version: str, day: date, *options: str) -> dict[str, Version]:
    """The packages that the install got as the day began in UTC. Empty if it failed."""
    done = subprocess.run(
        [
            *_COMPILE.split(),
            "--python",
            sys.executable,
            "--exclude-newer",
            f"{day}T00:00:00Z",
            *options,
        ],
        input=f"vllm=={version}",
        capture_output=True,
        text=True,
        check=False,
    )
    pins = re.findall(r"^([\w.-]+)==(\S+)", done.stdout, re.MULTILINE)
    return {name: Version(number) for name, number in pins}


def ceiling_of(version: Version) -> str:
    """The next minor release. Below 0.1, every release is one."""
    if version.release[:2] == (0, 0):
        return f"0.0.{version.micro + 1}"
    return f"{version.major}.{version.minor + 1}"


def first_install(version: str) -> Iterator[Entry]:
    span = datetime.now(timezone.utc).date() - _BEFORE_EVERY_RELEASE
    days = [_BEFORE_EVERY_RELEASE + timedelta(n) for n in range(span.days + 2)]
    published = bisect_left(days, True, key=lambda day: bool(resolve(version, day, "--no-deps")))
    # What came out on the release's own day was not tested with it.
    for day in days[published - 1 : published + _DAYS_OF_GRACE] if published < len(days) else ():
        if packages := resolve(version, day, "--exclude-newer-package", "vllm=false"):
            del packages["vllm"]
            yield "days", str(day)
            yield from (("ceilings", f"{name} {ceiling_of(v)}") for name, v in packages.items())
            return


def ceilings_of_next(version: str, entries: Entries) -> set[Entry]:
    """For a release that needs a package which the index no longer has."""
    later = (entries[other] for other in entries if Version(other) > Version(version))
    return {entry for entry in next(later, ()) if entry[0] == "ceilings"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("versions", nargs="*", metavar="VERSION")
    parser.add_argument("--folder", type=Path, default=FOLDER, help="where the table's files are")
    arguments = parser.parse_args()
    facts, entries = read_table(arguments.folder)
    if unknown := set(arguments.versions) - set(facts):
        parser.error(f"run build_release_table.py first for {', '.join(sorted(unknown))}")
    undated = [version for version, own in entries.items() if "days" not in dict(own)]
    for version in sorted(arguments.versions or undated, key=Version, reverse=True):
        try:
            found = set(first_install(version)) or ceilings_of_next(version, entries)
        except OSError as error:
            parser.error(f"uv could not be run: {error}")
        if not found:
            parser.error(f"uv could not resolve vllm=={version}")
        entries[version] = {e for e in entries[version] if e[0] not in OF_THE_INDEX} | found
        print(f"{version}: {dict(found).get('days', 'uv could not resolve it')}", flush=True)
    write_table(arguments.folder, facts, entries)


if __name__ == "__main__":
    main()
