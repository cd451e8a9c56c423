"""An install command gets the packages that were current when the release came out."""

import pytest

from tests.advice.failures import fixes_for, log_of
from vllm_triage import analyze_text
from vllm_triage.render.text import render_text

LOADER = "vllm/engine/arg_utils.py:create"
TORCHVISION = "RuntimeError: operator torchvision::nms does not exist"


def texts(*frames, **keys):
    return [fix.text for fix in fixes_for(LOADER, *frames, serving=False, **keys)]


def reinstall(*frames, **keys):
    fixes = fixes_for(LOADER, *frames, serving=False, error=TORCHVISION, **keys)
    return next(fix for fix in fixes if fix.text.startswith("Reinstall vLLM"))


def test_a_reinstall_is_dated_and_says_what_that_costs():
    fix = reinstall(version="0.10.2")
    assert (
        "uv pip install vllm==0.10.2 --reinstall --exclude-newer 2025-09-13T00:00:00Z" in fix.text
    )
    assert "security" in fix.cost


@pytest.mark.parametrize("version", ["0.8.2", "9.0.0", "0.11.2.dev5+gabc"])
def test_a_release_without_a_known_day_gets_no_date(version):
    assert "exclude-newer" not in reinstall(version=version).text


def test_another_build_gets_no_date():
    assert "exclude-newer" not in reinstall("aiter/jit/core.py:load", version="0.10.2").text


@pytest.mark.parametrize(
    ("frame", "error", "command"),
    [
        (LOADER, "AttributeError: module 'uvloop' has no attribute 'run'", "-U 'uvloop<0.22'`"),
        (LOADER, "ModuleNotFoundError: No module named 'lark'", "pip install lark==1.2.2`"),
        (
            "pydantic/plugin/_schema_validator.py:<module>",
            "ImportError: cannot import name 'validate_core_schema' from 'pydantic_core'",
            "-U 'pydantic-core<2.34' 'pydantic>=2.11.7,<2.12'`",
        ),
        (
            "numba/__init__.py:<module>",
            "ImportError: Numba requires at least version 0.44.0 of llvmlite.",
            "pip install 'llvmlite>=0.44.0,<0.45'`",
        ),
        (
            "pydantic_core/__init__.py:<module>",
            "ImportError: cannot import name 'Sentinel' from 'typing_extensions'",
            "-U 'typing-extensions>=4.10,<4.16'`",
        ),
        # vLLM's own lock file for tests still had NumPy 1, which its OpenCV refuses.
        (LOADER, "AttributeError: module 'numpy' has no attribute 'acme'", "-U 'numpy<2.3'`"),
    ],
)
def test_a_package_that_the_install_brings_along_gets_the_version_of_that_day(
    frame, error, command
):
    first = texts(frame, error=error, version="0.10.2")[0]
    assert command in first
    assert "uninstall" not in first


def test_frames_that_fit_two_releases_give_the_pins_that_both_have():
    imports = [
        ("entrypoints/cli/__init__.py", 3, "vllm.entrypoints.cli.benchmark.latency import BenchmarkLatencySubcommand"),
        ("entrypoints/cli/benchmark/latency.py", 5, "vllm.benchmarks.latency import add_cli_args, main"),
        ("benchmarks/latency.py", 16, "vllm.engine.arg_utils import EngineArgs"),
        ("engine/arg_utils.py", 35, "vllm.config import ("),
        ("config/__init__.py", 19, "vllm.config.model import ("),
        ("config/model.py", 24, "vllm.transformers_utils.config import ("),
        ("transformers_utils/config.py", 19, "transformers.models.auto.image_processing_auto import get_image_processor_config"),
    ]  # fmt: skip
    stack = "".join(
        f'  File "/opt/venv/lib/python3.11/site-packages/vllm/{path}", line {line}, in <module>\n'
        f"    from {rest}\n"
        for path, line, rest in imports
    )
    (run,) = analyze_text(f"Traceback (most recent call last):\n{stack}{TORCHVISION}\n").runs
    assert run.environment.likely_releases == ["0.18.0", "0.18.1"]
    assert "torch==2.10.0 torchvision==0.25.0" in run.fixes[0].text
    assert "vllm==0.18.1" in run.fixes[1].text


def test_an_install_command_is_never_wrapped_in_the_terminal():
    report = analyze_text(log_of(LOADER, error=TORCHVISION, version="0.10.2", serving=False))
    (line,) = (text for text in render_text(report, width=60).splitlines() if "uv pip" in text)
    assert "--exclude-newer-package vllm=false`" in line
