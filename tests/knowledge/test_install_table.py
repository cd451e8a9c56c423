"""The script that dates releases, run against a stand-in for uv."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/build_install_table.py"
# 9.0.1 came out on 2025-03-10, and so did acme 2.0. What 9.0.0 needs is gone.
UV = """
import sys
day, wanted = sys.argv[sys.argv.index("--exclude-newer") + 1][:10], sys.stdin.read()
if day <= "2025-03-10" and "vllm=false" not in sys.argv:
    sys.exit(1)
if "--no-deps" in sys.argv:
    print(wanted)
elif wanted == "vllm==9.0.1":
    print(wanted, "acme==" + ("1.4.2" if day <= "2025-03-10" else "2.0"), "tiny==0.0.4", sep="\\n")
"""


def build(folder, *versions, releases=("9.0.0", "9.0.1")):
    (folder / "releases.json").write_text(json.dumps({"releases": {r: {} for r in releases}}))
    uv = folder / "uv"
    uv.write_text(f"#!{sys.executable}{UV}")
    uv.chmod(0o755)
    return subprocess.run(
        [sys.executable, SCRIPT, "--folder", folder, *versions],
        env={**os.environ, "PATH": str(folder)},
        capture_output=True,
        text=True,
        check=False,
    )


def test_a_release_gets_the_packages_from_before_its_own_day(tmp_path):
    assert build(tmp_path).returncode == 0
    assert json.loads((tmp_path / "release_installs.json").read_text()) == {
        "ceilings": {"acme 1.5": "9.0.0-9.0.1", "tiny 0.0.5": "9.0.0-9.0.1"},
        "days": {"2025-03-10": "9.0.1-9.0.1"},
    }


@pytest.mark.parametrize(
    ("version", "error"),
    [("9.0.0", "could not resolve"), ("9.9.9", "build_release_table.py first")],
)
def test_a_release_that_cannot_be_dated_leaves_the_table_alone(tmp_path, version, error):
    done = build(tmp_path, version, releases=["9.0.0"])
    assert (done.returncode, error in done.stderr) == (2, True)
    assert not (tmp_path / "release_installs.json").exists()
