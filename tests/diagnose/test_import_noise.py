"""What vLLM catches while it is imported has no level, since its logging is set up later."""

import pytest

from tests.logs import ENGINE, READY, WRAPPER, failed_start, last_run, sample, stack, start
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


NO_LIBRARY = "OSError: libcusparse.so.11: cannot open shared object file: No such file or directory"
OLD_NUMPY = stack(
    "AttributeError: _ARRAY_API not found", "<string> <module>", "numexpr/__init__.py <module>"
).replace("last):\n", "last):")
CAUGHT = {
    "numpy": OLD_NUMPY,
    "module": stack(NO_LIBRARY, "kernels/native.py <module>", "kernels/native.py load"),
}
PRINTED = {
    "bitsandbytes": stack(NO_LIBRARY, "bitsandbytes/cextension.py <module>"),
    "pth": stack(MISSING, "/usr/lib/python3.12/site.py addpackage", "<string> <module>"),
    "sitecustomize": f"Error in sitecustomize; set PYTHONVERBOSE for traceback:\n{MISSING}\n",
    "conversion": "Exception in thread Thread-auto_conversion:\n"
    + stack(
        "OSError: Could not create safetensors conversion PR.",
        "/usr/lib/python3.12/threading.py _bootstrap_inner",
        "transformers/safetensors_conversion.py auto_conversion",
    ),
    "exporter": stack("ConnectionError: refused", "opentelemetry/sdk/trace/export.py _export"),
}
FAILS = failed_start().removeprefix(start())


def in_the_engine(text):
    return "".join(f"({ENGINE}) {line}" for line in text.splitlines(keepends=True))


@pytest.mark.parametrize("noise", CAUGHT)
@pytest.mark.parametrize("rest", ["Killed\n", FAILS])
def test_what_a_library_catches_in_the_engine_yields_to_a_death(noise, rest):
    assert verdicts(start() + in_the_engine(CAUGHT[noise]) + rest) == verdicts(start() + rest)


@pytest.mark.parametrize("noise", PRINTED)
@pytest.mark.parametrize("rest", ["", stack(WRAPPER, "vllm/v1/engine/utils.py wait"), FAILS])
def test_what_is_only_printed_is_never_a_cause(noise, rest):
    assert verdicts(start() + in_the_engine(PRINTED[noise]) + rest) == verdicts(start() + rest)


def test_a_caught_error_is_no_sure_cause():
    root = last_run(start() + in_the_engine(OLD_NUMPY)).root_cause
    assert (root.signature, root.confidence) == ("numpy-version-mismatch", "medium")


def test_it_does_not_kill_a_server_that_is_up():
    assert last_run(start() + READY + in_the_engine(OLD_NUMPY)).outcome == "healthy"


def test_a_logging_error_is_no_part_of_the_message_above_it():
    ignored = "--- Logging error ---\n" + stack("ValueError: closed file", "/lib/logging.py emit")
    refused = stack("ValueError: odd", "/venv/bin/vllm <module>", "vllm/config.py verify")
    assert last_run(refused + ignored).root_cause.message == "ValueError: odd"
