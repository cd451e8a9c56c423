"""Read the files that matter from a source archive or a wheel."""

import re
import tarfile
import zipfile
from pathlib import Path

METADATA = r"PKG-INFO|[^/]+\.dist-info/METADATA"
_WANTED = re.compile(
    rf"{METADATA}|requirements/cuda\.txt|setup\.py|(docker/)?Dockerfile|vllm/(?!third_party/).*\.py"
)


def read_archive(path: Path) -> dict[str, str]:
    """The text of each file, by its path."""
    if path.suffix == ".whl":
        with zipfile.ZipFile(path) as wheel:
            return {n: wheel.read(n).decode() for n in filter(_WANTED.fullmatch, wheel.namelist())}
    files = {}
    with tarfile.open(path, "r|*") as archive:
        for member in archive:
            name = member.name.partition("/")[2]
            if _WANTED.fullmatch(name) and member.isfile():
                files[name] = archive.extractfile(member).read().decode()
    return files
