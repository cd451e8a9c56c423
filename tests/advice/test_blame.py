"""An unknown error points at the user's own setting, though no table knows that setting."""

import pytest

from tests.advice.failures import changes, fixes_for, log_of
from tests.logs import API, last_run, record

ANYWHERE = "vllm/v1/engine/core.py:run_engine_core"


def fixes(error, arguments="", frame=ANYWHERE, statement="call()", before=""):
    log = log_of(ANYWHERE, frame, error=error, arguments=arguments, before=before, serving=False)
    head, _, tail = log.rpartition("call()")
    return last_run(head + statement + tail).fixes


@pytest.mark.parametrize(
    ("error", "arguments", "frame", "statement", "flag"),
    [
        ("RuntimeError: Priority is odd", "'scheduling_policy': 'priority'", ANYWHERE, "", "--scheduling-policy"),
        ("RuntimeError: no key zebra", "'additional_config': {'a': 'zebra'}", ANYWHERE, "", "--additional-config"),
        ("ValueError: odd extra config keys", "'model_loader_extra_config': {'n': 4}", ANYWHERE, "", "--model-loader-extra-config"),
        ("RuntimeError: odd", "'stream_interval': 4", ANYWHERE, "check(config.stream_interval)", "--stream-interval"),
        ("RuntimeError: odd", "'config_format': 'mistral'", "vllm/configs/mistral.py:adapt", "", "--config-format"),
    ],
    ids=["value", "json-value", "name", "statement", "module"],
)  # fmt: skip
def test_the_launch_without_the_blamed_flag_leads(error, arguments, frame, statement, flag):
    first = fixes(error, arguments, frame, statement or "call()")[0]
    assert changes(first) == f"no {flag}"
    assert flag not in first.command
    assert f"no {flag}" not in map(changes, fixes("RuntimeError: odd", arguments))


@pytest.mark.parametrize(
    ("error", "arguments", "statement"),
    [
        ("RuntimeError: zebra is odd", "'additional_config': {'zebra': 1}", "call()"),
        ("RuntimeError: acme/m is odd", "'tokenizer': 'acme/m'", "call()"),
        ("RuntimeError: awq is odd", "'quantization': 'awq', 'load_format': 'awq'", "call()"),
        ("RuntimeError: odd", "'stream_interval': 4", "build(stream_interval=n)"),
        ("RuntimeError: odd", "'max_model_len': 4", "check(config.max_model_len)"),
    ],
    ids=["json-key", "the-model", "another-flags-value", "passed-on", "in-every-launch"],
)
def test_a_mere_mention_blames_nothing(error, arguments, statement):
    offered = fixes(error, arguments, statement=statement)
    assert not any("Correct that flag" in fix.text for fix in offered)


@pytest.mark.parametrize(
    ("name", "value"), [("uds", "/run/v.sock"), ("ssl_ciphers", "zebra"), ("middleware", "my.auth")]
)
def test_a_flag_that_guards_the_server_is_named_but_never_dropped(name, value):
    offered = fixes(f"RuntimeError: {value} is odd", f"'{name}': '{value}'")
    assert f"`--{name.replace('_', '-')}`. Correct that flag." in offered[0].text
    assert not any(fix.unset for fix in offered)


def test_a_missing_module_is_traced_to_the_flag_that_names_it():
    offered = fixes("ModuleNotFoundError: No module named 'my'", "'scheduler_cls': 'my.Scheduler'")
    assert "no --scheduler-cls" in map(changes, offered)


@pytest.mark.parametrize(
    ("error", "frame", "statement", "advice"),
    [
        ("ValueError: invalid literal for int()", "acme/a.py:read", 'int(os.getenv("ACME_WAIT", 1))', "`ACME_WAIT`"),
        ('ValueError: Invalid log settings, try TORCH_LOGS="help"', ANYWHERE, "f()", "`TORCH_LOGS`"),
        ("FileNotFoundError: [Errno 2] No such file or directory: '/a/b'", ANYWHERE, "f()", "`/a/b` is missing where"),
        ("FileNotFoundError: [Errno 2] No such file or directory: '/a/b'", "prometheus_client/mmap_dict.py:__init__", "open(name, 'a+b')", "PROMETHEUS_MULTIPROC_DIR"),
        ("ValueError: Unknown level: 'VERBOSE'", ANYWHERE, "f()", "VLLM_LOGGING_LEVEL"),
        ("ValueError: no version", "lib/python3.12/logging/config.py:configure", "f()", "`dictConfig`"),
        ("AttributeError: module 'torch' has no attribute 'bf16'", "transformers/configuration_utils.py:__init__", "getattr(torch, name)", "`config.json`"),
        ("StrictDataclassFieldValidationError: Validation error for field 'n':", ANYWHERE, "f()", "Correct the field"),
        ("SystemError: The installed pydantic-core version (2.2) is incompatible with the current pydantic version, which requires 2.50.5. If", ANYWHERE, "f()", "pydantic-core==2.50.5"),
        ("DeprecationWarning: old", ANYWHERE, "f()", "PYTHONWARNINGS"),
        ("ValueError: odd mode", "prometheus_client/metrics.py:__init__", "f()", "`prometheus-client`"),
    ],
)  # fmt: skip
def test_a_fault_of_the_surroundings_gets_no_upgrade_first(error, frame, statement, advice):
    assert advice in fixes(error, "", frame, statement)[0].text


@pytest.mark.parametrize(("name", "fell_back"), [("Transformers", True), ("Llama", False)])
def test_only_an_unlisted_model_has_fallen_back_on_transformers(name, fell_back):
    resolved = record(API, f"Resolved architecture: {name}ForCausalLM")
    offered = fixes_for("vllm/model_executor/models/transformers/base.py:forward", before=resolved)
    assert any("fell back" in fix.text for fix in offered) is fell_back


def test_no_default_is_turned_off_for_what_every_start_imports():
    log = (
        "Traceback (most recent call last):\n"
        '  File "/v/site-packages/vllm/env_override.py", line 7, in <module>\n    import torch\n'
        '  File "/v/site-packages/torch/__init__.py", line 7, in <module>\n    read()\n'
        '  File "/v/site-packages/torch/_inductor/runtime/a.py", line 7, in read\n    call()\n'
        "RuntimeError: odd\n"
    )
    assert "--enforce-eager" not in map(changes, last_run(log).fixes)


def test_torch_is_not_upgraded_for_a_package_that_it_misses():
    frame = "torch/_C/a.py:<module>"
    error = "ImportError: cannot import name 'TypeIs' from 'typing_extensions'"
    log = log_of(frame, error=error, version="dev", serving=False)
    assert not any("Upgrade `torch`" in fix.text for fix in last_run(log).fixes)


def test_a_variable_that_is_not_set_is_no_slip_of_vllms():
    log = log_of(ANYWHERE, "OS:__getitem__", error="KeyError: 'ACME_HOME'", serving=False)
    log = log.replace("/venv/lib/python3.12/site-packages/OS", "<frozen os>")
    assert not any("slip" in fix.text for fix in last_run(log).fixes)
    assert "slip" in fixes("KeyError: 'ACME_HOME'")[0].text
