"""When `--follow` says what, by a clock that the test moves."""

import pytest

from tests.live import logs
from vllm_triage.live.follower import Follower
from vllm_triage.session import Session


class Watch:
    def __init__(self):
        self.now, self.reports, self.notices = 0.0, [], []
        self.follower = Follower(
            Session(live=True), self.reports.append, self.notices.append, lambda: self.now
        )

    def write(self, data, then_wait=2.0):
        """Every verdict so far, as (start, outcome)."""
        self.follower.step(data)
        for _ in range(int(then_wait / 0.25)):
            self.now += 0.25
            self.follower.step(b"")
        return [(report.runs[0].number, report.outcome) for report in self.reports]

    @property
    def cause(self):
        return self.reports[-1].runs[0].root_cause


@pytest.fixture
def watch():
    return Watch()


def test_each_verdict_comes_once_within_two_seconds_through_restarts(watch):
    failed, healthy, crashed = (1, "startup_failure"), (2, "healthy"), (2, "runtime_crash")
    assert watch.write(logs.FAILED_START) == [failed]
    assert watch.write(logs.banner(minute=24)) == [failed]
    assert watch.write(logs.READY) == [failed, healthy]
    assert watch.write(logs.REQUEST, then_wait=20) == [failed, healthy]
    assert watch.write(logs.ENGINE_DIES + logs.SHUTDOWN) == [failed, healthy, crashed]
    assert watch.follower.finish().outcome == "runtime_crash"
    assert len(watch.reports) == 3
    assert not any("Correction" in note for report in watch.reports for note in report.notes)


def test_steady_traffic_does_not_put_off_a_verdict(watch):
    watch.write(logs.HEALTHY, then_wait=0)
    for _ in range(8):
        verdicts = watch.write(logs.REQUEST, then_wait=0.25)
    assert verdicts == [(1, "healthy")]


def test_a_half_written_traceback_gets_time_to_end(watch):
    start, end = logs.ENGINE_FAILS[:-30], logs.ENGINE_FAILS[-30:]
    assert watch.write(logs.banner() + start, then_wait=4) == []
    assert watch.write(end + logs.SERVER_FOLLOWS) == [(1, "startup_failure")]
    assert "the planted fault" in watch.cause.message


def test_an_echo_just_ahead_of_its_root_is_never_reported(watch):
    watch.write(logs.banner() + logs.SERVER_FOLLOWS, then_wait=0.5)
    assert watch.write(logs.ENGINE_FAILS) == [(1, "startup_failure")]
    assert "the planted fault" in watch.cause.message


def test_a_root_that_comes_too_late_corrects_the_verdict(watch):
    watch.write(logs.banner() + logs.SERVER_FOLLOWS, then_wait=10)
    assert watch.cause.category == "missing-root"
    assert watch.write(logs.ENGINE_FAILS) == [(1, "startup_failure")] * 2
    assert "the planted fault" in watch.cause.message
    assert watch.reports[-1].notes[0].startswith("Correction")


def test_an_error_that_start_up_survives_is_not_a_verdict(watch):
    assert watch.write(logs.banner() + logs.OPTIONAL_STEP_FAILS, then_wait=4) == []
    assert watch.write(logs.LOADING + logs.READY) == [(1, "healthy")]


def test_phases_are_told_once_and_a_stall_ever_more_rarely(watch):
    watch.write(logs.banner())
    watch.write(logs.LOADING, then_wait=25)
    assert watch.notices == ["start 1: configuration", "start 1: weight loading"]
    assert watch.write(b"", then_wait=200) == []
    stalls = [text for text in watch.notices if "silent for" in text]
    assert len(stalls) == 2
    assert "30 s in weight loading; EngineCore" in stalls[0]


def test_a_stuck_phase_is_told_although_lines_keep_coming(watch):
    watch.write(logs.banner() + logs.LOADING)
    for _ in range(31):
        watch.write(b"still waiting\n", then_wait=20)
    assert any("10 min 0 s now in weight loading" in text for text in watch.notices)


def test_an_idle_server_is_not_a_stall(watch):
    watch.write(logs.HEALTHY, then_wait=700)
    assert watch.notices == ["start 1: serving"]


def test_a_start_that_vanished_is_reported_when_the_next_begins(watch):
    assert watch.write(logs.banner() + logs.LOADING) == []
    assert [number for number, _ in watch.write(logs.banner(minute=24))] == [1]


def test_input_without_a_run_still_ends_in_a_report(watch):
    watch.follower.finish()
    assert [report.outcome for report in watch.reports] == ["unrecognized"]


def test_containers_keep_their_numbers_whichever_fails_first(watch):
    def of(container, log):
        return b"".join(b"%s  | %s" % (container, line) for line in log.splitlines(keepends=True))

    watch.write(of(b"chat-1", logs.banner()) + of(b"embed-1", logs.banner(minute=24)))
    watch.write(of(b"chat-1", logs.ENGINE_FAILS + logs.SERVER_FOLLOWS))
    assert watch.write(of(b"embed-1", logs.READY)) == [(1, "startup_failure"), (2, "healthy")]
    assert [report.runs[0].container for report in watch.reports] == ["chat-1", "embed-1"]


def test_servers_that_share_the_log_each_get_their_verdicts_once(watch):
    on_8001 = logs.banner(pid=6).replace(b"args: {", b"args: {'port': 8001, ")
    on_8001 = on_8001.replace(b"04:23:01", b"04:23:09")
    assert watch.write(logs.banner()) == watch.write(on_8001) == []
    failure = logs.LOADING + logs.ENGINE_FAILS + logs.SERVER_FOLLOWS
    ready = b"(APIServer pid=6) INFO 12-25 04:23:26 [a.py:9] Starting vLLM server on http://x\n"
    watch.write(failure + ready + logs.READY.replace(b"[5]", b"[6]"))
    assert watch.write(logs.REQUEST) == [(1, "startup_failure"), (2, "healthy")]
    assert [report.runs[0].container for report in watch.reports] == ["port 8000", "port 8001"]
    assert watch.follower.finish().outcome == "startup_failure"
    assert len(watch.reports) == 2


def test_a_server_keeps_its_number_when_a_second_one_gives_it_a_name(watch):
    second = logs.banner(pid=6, minute=40) + logs.READY.replace(b"[5]", b"[6]")
    assert watch.write(logs.HEALTHY) == [(1, "healthy")]
    assert watch.write(second) == [(1, "healthy"), (2, "healthy")]
    last_word = b"(APIServer pid=5) INFO 12-25 04:50:00 [model.py:9] Using max model len 9\n"
    assert watch.write(last_word) == [(1, "healthy"), (2, "healthy")]
    assert {run.container for run in watch.follower.finish().runs} == {"pid 5", "pid 6"}
