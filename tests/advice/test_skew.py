"""Advice for an unknown error names the package that does not fit."""

import pytest

from tests.advice.failures import fixes_for, log_of
from vllm_triage import analyze_text
from vllm_triage.parse.frames import package_of

LOADER = "vllm/engine/arg_utils.py:create"


def first_text(*frames, **keys):
    return fixes_for(*frames, serving=False, **keys)[0].text


@pytest.mark.parametrize(
    ("version", "text"),
    [
        ("0.11.0", "`pip install -U xgrammar==0.1.25`"),
        # The releases on both sides agree.
        ("0.11.2.dev5+gabc", "`pip install -U xgrammar==0.1.25`"),
        ("9.0.0", "`pip check`"),
    ],
)
def test_a_required_package_gets_the_releases_own_version(version, text):
    error = "ImportError: cannot import name 'Grammar' from 'xgrammar'"
    assert text in first_text(LOADER, error=error, version=version)


def test_a_package_that_vllm_never_required_gets_no_install_command():
    text = first_text(LOADER, "acme_ops/core.py:<module>", error="ImportError: bad magic number")
    assert "Upgrade `acme-ops`" in text
    assert "pip install" not in text


def test_torch_is_not_blamed_for_a_call_that_it_refuses():
    fixes = fixes_for(LOADER, "torch/nn/modules/module.py:call", error="TypeError: unlucky")
    assert fixes
    assert not any("torch" in fix.text for fix in fixes)


@pytest.mark.parametrize(
    ("frame", "build"),
    [
        ("vllm_ascend/worker/worker.py:load", "Ascend plugin"),
        ("vllm_gaudi/ops/moe.py:load", "Gaudi plugin"),
        ("tpu_inference/runner.py:load", "TPU plugin"),
        ("aiter/jit/core.py:load", "ROCm build"),
        ("vllm/v1/worker/xpu_worker.py:load", "XPU build"),
    ],
)
def test_a_frame_tells_the_platform_where_vllm_has_not_named_it(frame, build):
    assert build in " ".join(fix.text for fix in fixes_for(LOADER, frame))


def test_a_failed_import_of_the_benchmarks_is_not_a_clients_error():
    frames = (
        "vllm/entrypoints/cli/main.py:<module>",
        "vllm/entrypoints/cli/benchmark/serve.py:<module>",
    )
    log = log_of(*frames, error="ModuleNotFoundError: No module named 'pandas'", serving=False)
    stack = [line.partition("] ")[2] for line in log.splitlines()[-6:]]
    report = analyze_text("\n".join(stack).replace("call()", "import acme"))
    assert (report.outcome, report.runs[0].root_cause.category) == (
        "startup_failure",
        "installation",
    )


def test_a_trainers_own_folder_called_vllm_is_not_vllm():
    assert package_of("/work/verl/verl/utils/vllm/utils.py") is None
    assert package_of("/work/vllm/vllm/utils.py") == "vllm"


@pytest.mark.parametrize(
    ("version", "text"),
    [("0.11.0", "'triton<3.5'"), ("0.11.2.dev5+gabc", "goes with the installed torch")],
)
def test_a_package_that_torch_pins_is_never_upgraded_or_removed(version, text):
    error = "ImportError: cannot import name 'key' from 'triton.compiler'"
    assert text in first_text(LOADER, error=error, version=version)
