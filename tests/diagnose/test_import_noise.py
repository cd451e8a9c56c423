"""What vLLM catches while it is imported has no level, since its logging is set up later."""

import pytest

from tests.logs import last_run, sample, stack, start
from vllm_triage import analyze_text

MISSING = "ModuleNotFoundError: No module named 'flash_kernels'"
PLUGIN = ("vllm/plugins/__init__.py load_plugins_by_group", "/opt/plugin.py <module>")
PLATFORM = ("vllm/platforms/__init__.py resolve_current_platform_cls_qualname", PLUGIN[1])
NOISE = {
    "plugin": "Failed to load plugin extra\n" + stack(MISSING, *PLUGIN),
    "platform": "Platform plugin extra failed during detection.\n" + stack(MISSING, *PLATFORM),
    "kernels": "Failed to import from vllm._C: ModuleNotFoundError(\"No module named 'vllm._C'\")\n",
}


def verdicts(text):
    runs = analyze_text(text).runs
    return [(run.outcome, run.root_cause and run.root_cause.signature) for run in runs]


@pytest.mark.parametrize("noise", NOISE)
@pytest.mark.parametrize("name", ["mistyped-flag", "kv-cache-too-small", "healthy-then-ctrl-c"])
def test_it_changes_no_verdict(noise, name):
    assert verdicts(NOISE[noise] + sample(name)) == verdicts(sample(name))


@pytest.mark.parametrize("noise", NOISE)
def test_it_does_not_fail_a_start_that_is_under_way(noise):
    assert last_run(start() + NOISE[noise]).outcome == "incomplete"
