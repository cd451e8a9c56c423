"""Show how a change moves the verdicts on a set of logs.

verdicts.py compare [--old REV] [--new REV] FOLDER...   what differs between two commits
verdicts.py snapshot [--check]                          write, or check, those of sample_logs/
"""

import argparse
import io
import json
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
SNAPSHOTS = ROOT / "tests/snapshots"
# A verdict is flat, so that a change shows as one line: `runs[0].root_cause.line` to its value.
Verdict = dict[str, Any]
# An event's text only repeats the log.
_LEFT_OUT = ("source", "sources", "text", "marked", "dump_input")
_SHOWN_CHARS = 150


def flattened(value: object, path: str = "") -> Iterator[tuple[str, Any]]:
    """Empty values are left out, so that a new field is no change until it says something."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key not in _LEFT_OUT or (key == "text" and isinstance(item, str)):
                yield from flattened(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from flattened(item, f"{path}[{index}]")
    elif value is not None:
        yield path, value


def diagnose(tree: Path, logs: Sequence[Path]) -> dict[Path, Verdict]:
    """Run the product in `tree`, with this interpreter's libraries."""
    command = [sys.executable, "-m", "vllm_triage", "--format", "json", *map(str, logs)]
    environ = os.environ | {"PYTHONPATH": str(tree), "PYTHONUTF8": "1"}
    done = subprocess.run(command, cwd=tree, env=environ, capture_output=True, check=False)
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    if len(reports) != len(logs):
        sys.exit(f"{len(reports)} reports for {len(logs)} logs:\n{done.stderr.decode()[-2000:]}")
    return {Path(report["source"]): dict(flattened(report)) for report in reports}


def diagnose_at(revision: str | None, logs: Sequence[Path]) -> dict[Path, Verdict]:
    if revision is None:
        return diagnose(ROOT, logs)
    command = ["git", "archive", revision, "vllm_triage", "signatures"]
    packed = subprocess.run(command, cwd=ROOT, capture_output=True, check=False)
    if packed.returncode:
        sys.exit(f"cannot read {revision}: {packed.stderr.decode().strip()}")
    with (
        tempfile.TemporaryDirectory() as tree,
        tarfile.open(fileobj=io.BytesIO(packed.stdout)) as tar,
    ):
        tar.extractall(tree, filter="data")
        return diagnose(Path(tree), logs)


def changes(old: Verdict, new: Verdict, fields: Sequence[str] = ()) -> list[str]:
    """`fields` keeps only the paths that hold one of its words."""
    return [
        f"  {path}: {_shown(old.get(path))} -> {_shown(new.get(path))}"
        for path in dict.fromkeys((*old, *new))
        if old.get(path) != new.get(path) and (not fields or any(f in path for f in fields))
    ]


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)[:_SHOWN_CHARS]


def logs_in(paths: Sequence[Path]) -> list[Path]:
    found = [log for path in paths for log in (path.rglob("*.log") if path.is_dir() else [path])]
    if not found:
        sys.exit("there is no *.log in these folders")
    return sorted(log.resolve() for log in found)


def compare(arguments: argparse.Namespace) -> int:
    logs = logs_in(arguments.folders)
    old, new = diagnose_at(arguments.old, logs), diagnose_at(arguments.new, logs)
    changed = {log: lines for log in logs if (lines := changes(old[log], new[log], arguments.only))}
    for log, lines in changed.items():
        print(os.path.relpath(log), *lines, sep="\n")
    print(f"{len(changed)} of {len(logs)} verdicts changed")
    return 0


def snapshot(arguments: argparse.Namespace) -> int:
    verdicts = diagnose(ROOT, logs_in([ROOT / "sample_logs"]))
    wanted = {SNAPSHOTS / f"{log.stem}.json": verdict for log, verdict in verdicts.items()}
    stale = 0
    for path in sorted({*wanted, *SNAPSHOTS.glob("*.json")}):
        stored = json.loads(path.read_bytes()) if path.exists() else {}
        if not (lines := changes(stored, wanted.get(path, {}))):
            continue
        stale += 1
        print(path.name, *lines, sep="\n")
        if arguments.check:
            continue
        if path in wanted:
            text = json.dumps(wanted[path], indent=0, ensure_ascii=False)
            path.write_text(text + "\n", encoding="utf-8")
        else:
            path.unlink()
    if stale and arguments.check:
        sys.exit(f"{stale} verdicts changed. If that is right, run scripts/verdicts.py snapshot")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    commands = parser.add_subparsers(required=True)
    comparing = commands.add_parser("compare", help="print what differs between two commits")
    comparing.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    comparing.add_argument("--old", default="HEAD", metavar="REV", help="default: HEAD")
    comparing.add_argument("--new", metavar="REV", help="default: the files as they are now")
    comparing.add_argument(
        "--only", action="append", default=[], metavar="WORD", help="only fields with this word"
    )
    comparing.set_defaults(run=compare)
    snapshots = commands.add_parser("snapshot", help="write the verdicts of sample_logs/")
    snapshots.add_argument("--check", action="store_true", help="fail if one is stale")
    snapshots.set_defaults(run=snapshot)
    arguments = parser.parse_args()
    return arguments.run(arguments)


if __name__ == "__main__":
    if hasattr(signal, "SIGPIPE"):
        # A long comparison is often piped into `head`.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.exit(main())
