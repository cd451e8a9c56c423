"""vLLM inside the actors of a script or a trainer that uses Ray."""

import pytest

from tests.diagnose.test_signs_of_life import CANCELLED, ENGINE_GONE, GENERATE, ILLEGAL, MAIN, bar
from tests.logs import ENGINE, NO_CACHE, OFFLINE, cause, last_run, outcomes, raw, record, stack

ACTOR = "Rollout pid=50"
LOST = raw(ACTOR, ENGINE_GONE)
UP = raw(ACTOR, OFFLINE)
UP_AT_LEVEL_WARNING = raw(ACTOR, record(None, "Odd.", "WARNING"))
GAVE_UP = "RuntimeError: Deploying application default failed: Failed to update the deployments"


def trained(done):
    bar = f"Training Progress: {done:3}%|##| {done}/100 [10:00<1:00:00, 60s/it]"
    return raw("TaskRunner pid=9", f"step:{done} - actor/loss:0.1\n{bar}")


@pytest.mark.parametrize(
    ("stop", "outcome"),
    [("", "runtime_crash"), (record(ENGINE, "Shutdown initiated (timeout=0)"), "healthy")],
)
def test_an_engines_stop_would_stand_above_its_actors_notice(stop, outcome):
    text = raw(ACTOR, OFFLINE.replace("v0.11.0", "v0.20.0") + stop) + LOST
    assert last_run(text).outcome == outcome


@pytest.mark.parametrize("up", [UP, UP_AT_LEVEL_WARNING], ids=["info", "warning"])
@pytest.mark.parametrize(
    ("done", "outcome"), [(12, "runtime_crash"), (99, "healthy"), (100, "healthy")]
)
def test_a_trainer_with_steps_left_has_not_let_its_engine_go(up, done, outcome):
    assert last_run(up + trained(1) + trained(done) + LOST).outcome == outcome


@pytest.mark.parametrize(
    "end",
    [LOST + trained(13), stack("KeyError: 'reward'", MAIN) + LOST, CANCELLED + LOST],
    ids=["went-on", "own-bug", "cancelled"],
)
def test_a_trainer_may_lose_an_engine_for_reasons_of_its_own(end):
    assert last_run(UP + trained(12) + end).outcome == "healthy"


@pytest.mark.parametrize(
    ("actors_error", "root"),
    [(NO_CACHE, NO_CACHE), ("RuntimeError: [pair.cc:534] Connection closed by peer", GAVE_UP)],
)
def test_an_actors_error_that_ray_passes_on_late_beats_the_drivers(actors_error, root):
    loading = raw(ACTOR, OFFLINE.splitlines()[0])
    late = raw(ACTOR, stack(actors_error, MAIN, "vllm/entrypoints/llm.py __init__"))
    assert cause(loading + stack(GAVE_UP, MAIN, "ray/serve/api.py run") + late).message == root


@pytest.mark.parametrize("name", [f"({ACTOR}) \r", ""], ids=["file", "terminal"])
def test_a_bar_that_ray_passes_on_after_the_drivers_death_opens_no_run(name):
    late = f"{name}Loading safetensors checkpoint shards:   0% Completed | 0/1 [00:00<?, ?it/s]\n"
    assert outcomes(UP + stack(ILLEGAL, MAIN, GENERATE) + late) == ["runtime_crash"]


@pytest.mark.parametrize(
    "text",
    [trained(100) + OFFLINE.replace("v0.11.0", "v0.20.0"), OFFLINE + trained(100) + bar(40)],
    ids=["before-vllm", "before-a-batch"],
)
def test_a_finished_training_does_not_excuse_a_death_in_later_work(text):
    assert last_run(text + ENGINE_GONE).outcome == "runtime_crash"


DIED = (
    "(raylet) A worker died or was killed while executing a task by an unexpected system error.\n"
)
UNHEALTHY = raw(
    "ServeController pid=9", "Replica Replica(id='a') failed health check, stopping it."
)


@pytest.mark.parametrize(
    ("end", "signature"),
    [(DIED + UNHEALTHY, "only-echoes"), (UNHEALTHY + DIED, "serve-replica-unhealthy")],
    ids=["died-first", "stopped-first"],
)
def test_a_failed_health_check_is_no_cause_of_a_death_before_it(end, signature):
    assert cause(UP + end).signature == signature


def test_the_replica_that_takes_over_is_a_start_of_its_own():
    again = raw("Rollout pid=51", OFFLINE.replace("10:00:00", "10:01:00"))
    assert outcomes(UP + DIED + UNHEALTHY + again) == ["runtime_crash", "healthy"]


def test_a_siblings_late_start_opens_no_run_after_another_apps_end():
    engine, loaded = OFFLINE.splitlines()
    other_app = "INFO:     Finished server process [7]\n"
    late = raw("Rollout pid=51", OFFLINE.replace("10:00:00", "10:01:00").replace("=70", "=71"))
    assert outcomes(raw(ACTOR, engine) + other_app + raw(ACTOR, loaded) + late) == ["healthy"]


def test_an_actor_that_got_ready_beside_a_dead_one_was_no_retry():
    other, arguments = "Rollout pid=51", record(None, "non-default args: {'model': 'm'}")
    both = raw(ACTOR, arguments) + raw(other, arguments)
    died = raw(
        ACTOR,
        stack(
            NO_CACHE, "multiprocessing/process.py _bootstrap", "vllm/entrypoints/llm.py __init__"
        ),
    )
    up = OFFLINE.replace(f"({ENGINE}) ", "") + record(None, "Starting to load model m...")
    lines = up.splitlines(keepends=True)
    assert outcomes(both + died + raw(other, lines[0] + lines[2] + lines[1])) == ["startup_failure"]
