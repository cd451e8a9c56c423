"""The order of advice, and what it may never hold."""

import pytest

from tests.advice.failures import changes, fixes_for, log_of
from tests.logs import CASES, failed_start, last_run
from vllm_triage import analyze, analyze_text
from vllm_triage.advice.compose import OF_THE_RECORD
from vllm_triage.checker.fields import fix_problems
from vllm_triage.checker.house_rules import rule_problems
from vllm_triage.facts import PUBLIC
from vllm_triage.library import remedies, tables
from vllm_triage.library.features import features
from vllm_triage.library.loader import load_library

OF_AN_UNKNOWN_ERROR = ("in_request", "is_own_check", "named_flag", "named_flag_is_set")


def named_by_tables():
    rows = [*tables.kinds().values(), *tables.places().values(), *features().values()]
    names = {name for row in rows for name in row.remedies}
    return names.union(*(row for row in tables.table("advice").values() if isinstance(row, list)))


@pytest.mark.parametrize("name", sorted(named_by_tables()))
def test_a_remedy_that_a_table_names_exists_and_is_sound(name):
    known = {*PUBLIC, *OF_THE_RECORD, *OF_AN_UNKNOWN_ERROR}
    rules = remedies.named([name])
    assert rules
    assert [
        p for r in rules for p in (*fix_problems(name, r, known), *rule_problems(name, r))
    ] == []


def test_every_remedy_is_used():
    parts = [part for each in load_library().all() for part in (each, *each.launch_rules)]
    rules = [rule for part in parts for rule in part.fixes]
    rules += [form for name in remedies.names() for form in remedies.forms_of(name)]
    assert set(remedies.names()) - {rule.use for rule in rules} - named_by_tables() == {
        # The composer names them.
        "upgrade.trial",
        "general.own-code",
    }, "name each in a signature's `use` or a row's `remedies`"


def test_no_two_remedies_have_one_text():
    texts = [
        form.text for name in remedies.names() for form in remedies.forms_of(name) if form.text
    ]
    assert [text for text in set(texts) if texts.count(text) > 1] == []


def test_an_upgrade_with_no_reason_follows_the_switches_and_steps_come_last():
    fixes = fixes_for("vllm/v1/worker/gpu_model_runner.py:capture_model")
    assert [fix.kind for fix in fixes] == ["fix", "fix", "fix", "step"]
    assert "may be fixed" in fixes[1].text
    assert "go back" in fixes[2].text


def test_a_slip_in_vllms_own_code_gets_one_upgrade_with_its_reason_and_no_eager_mode():
    fixes = fixes_for("vllm/acme.py:run", error="AttributeError: 'A' object has no attribute 'b'")
    assert [fix.kind for fix in fixes] == ["fix", "fix", "step"]
    assert "slip in its own code" in fixes[0].text
    assert "go back" in fixes[1].text


def test_a_specific_signature_leads_and_an_optional_feature_follows():
    error = "ModuleNotFoundError: No module named 'lmcache'"
    arguments = "'kv_transfer_config': {'kv_connector': 'X'}"
    fixes = fixes_for("vllm/distributed/kv_transfer/a.py:load", error=error, arguments=arguments)
    assert "pip install" in fixes[0].text
    assert changes(fixes[-1]) == "no --kv-transfer-config"


def test_what_a_signature_calls_no_use_is_not_added(tmp_path):
    signature = """
        format = 1
        id = "acme-broke"
        category = "internal"
        summary = "acme broke"
        explanation = ["It broke."]
        triggers = ["something new"]
        no_use = [%s]
        fixes = [{ text = "Call us.", basis = "guess" }]
        examples = [{ log = "x" }]
        near_misses = [{ log = "y" }]
    """
    log = log_of("vllm/v1/worker/gpu_model_runner.py:capture_model")
    for no_use, is_offered in (("", True), ('"`--enforce-eager`"', False)):
        (tmp_path / "acme-broke.toml").write_text(signature % no_use)
        fixes = analyze_text(log, signatures=[tmp_path]).runs[-1].fixes
        assert fixes[0].text == "Call us."
        assert ("--enforce-eager" in map(changes, fixes)) is is_offered


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_no_fixed_command_equals_the_failing_one(path):
    for run in analyze(path).runs:
        assert [
            fix for fix in run.fixes if fix.command and fix.command == run.environment.command
        ] == []
        assert run.fixes or not run.root_cause


def test_no_fix_leaves_it_to_the_user_to_find_a_features_switch():
    rules = [rule for s in load_library().all() for rule in remedies.spelled_out(s.fixes)]
    assert [rule.text for rule in rules if "feature that the message names" in rule.text] == []


def test_a_blind_upgrade_follows_a_step_that_can_find_the_cause():
    fixes = fixes_for(
        "acme/distributed/link.py:send",
        arguments="'tensor_parallel_size': 2, 'enforce_eager': True",
        serving=False,
    )
    assert [fix.kind for fix in fixes] == ["step"] * 3
    for fix, words in zip(fixes, ("NCCL_DEBUG", "an upgrade", "vllm-triage report"), strict=True):
        assert words in fix.text


@pytest.mark.parametrize(
    ("frame", "error", "category"),
    [
        ("torch/_ops.py:__call__", "RuntimeError: setup failed!", "kernel-fault"),
        ("vllm/acme.py:check", "ValueError: Odd kernels are needed for CUDA graphs.", "configuration"),
        ("vllm/acme.py:check", "ValueError: Odd kernels are needed.", "internal"),
    ],
)  # fmt: skip
def test_an_unknown_errors_category_follows_from_what_was_at_work(frame, error, category):
    log = log_of(
        "vllm/v1/worker/gpu_worker.py:determine_available_memory", frame, error=error, serving=False
    )
    assert analyze_text(log).runs[-1].root_cause.category == category


def test_a_locale_that_is_not_utf_8_is_named_whatever_was_being_read():
    error = "UnicodeDecodeError: 'ascii' codec can't decode byte 0xe5 in position 9"
    assert changes(fixes_for("vllm/acme.py:read", error=error)[0]) == "PYTHONUTF8=1"


def test_doing_without_what_is_refused_comes_before_another_checkpoint():
    refusal = (
        "ValueError: Mxfp4 MoE backend 'X' does not support the deployment configuration since "
        "kernel does not support batch invariance."
    )
    first, second = last_run(failed_start(refusal).replace("0.20.1", "0.35.0")).fixes[:2]
    assert first.unset == ["VLLM_BATCH_INVARIANT"]
    assert "another checkpoint" in second.text


def test_a_refused_key_is_traced_to_the_flag_that_holds_it():
    def first(arguments):
        error = "ValueError: delay_iterations must be greater than or equal to 0"
        frame = "vllm/config/profiler.py:_validate"
        return fixes_for(frame, error=error, arguments=arguments)[0].text

    assert "`--profiler-config`" in first("'profiler_config': {'delay_iterations': -1}")
    assert "--profiler-config" not in first("")
