"""`run --retry`: start again after a failed start, as the plan says."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from vllm_triage.facts import DEFAULT_PORT
from vllm_triage.knowledge.releases import resolve
from vllm_triage.launch.build import declared_launch
from vllm_triage.launch.declared import in_command
from vllm_triage.launch.words import plain_word
from vllm_triage.live.launcher import Launcher, Start
from vllm_triage.live.supervisor import STOP_SIGNALS, StoppedError
from vllm_triage.live.trial import TrialWatch
from vllm_triage.live.watch import inspector_of
from vllm_triage.model import FailureCount, Outcome, Report, Run
from vllm_triage.render.view import retry as words
from vllm_triage.retry import obstacles
from vllm_triage.retry.invocation import Invocation
from vllm_triage.retry.plan import Plan

_STOP_CODES = [128 + number for number in STOP_SIGNALS]
_SIGNALLED = "a signal came"
_IN_USE = "the server was in use"


class Retrying:
    """`on_settled` gets the report so far, once a changed launch is left running."""

    def __init__(
        self, launcher: Launcher, tries: int, on_settled: Callable[[Report], None]
    ) -> None:
        self._launcher = launcher
        self._supervisor = launcher.supervisor
        self._tries = tries
        self._on_settled = on_settled
        self._runs: list[Run] = []
        self._ended: str | None = None
        self._is_settled = False

    def run(self, command: Sequence[str], environ: Mapping[str, str]) -> Start:
        """The last start, with a report of all."""
        watch = TrialWatch(self._supervisor, lambda _: None)
        self._last = start = self._launcher.start(command, environ, watch)
        if not start.report or self._why_it_stands(start, watch):
            return start
        if any(run.outcome != "startup_failure" for run in start.report.runs):
            return start
        try:
            return self._search(command, environ, self._add(start.report.runs[-1]))
        except Exception as error:  # No fault of ours may change the exit code.
            self._launcher.tell(f"not started again: the search raised {type(error).__name__}")
            return self._last

    def _search(self, command: Sequence[str], environ: Mapping[str, str], failure: Run) -> Start:
        own = _invocation(command, environ, failure)
        plan = Plan(own, failure, self._tries, may_stop=obstacles.shows_requests(own))
        self._ended = obstacles.obstacle(own)
        if plan.upcoming and not self._ended:
            self._tell_result(plan)
        while plan.upcoming and not (self._ended or self._is_settled):
            try:
                self._try(plan, plan.upcoming.launch)
            except StoppedError:
                self._ended = _SIGNALLED
        report = self._last.report and self._report(plan, self._last.report)
        if report and report.outcome == "healthy" and not self._is_settled:
            self._on_settled(report)
        return self._last._replace(report=report)

    def _try(self, plan: Plan, launch: Invocation) -> None:
        self._wait_for_the_last()
        trial = plan.announced()
        change = words.change_of(trial.set, trial.unset)
        most = self._tries + 1
        self._launcher.tell(f"start {trial.number} of at most {most}: {change} ({trial.reason})")

        def on_ready(snapshot: Report) -> None:
            plan.record(self._add(snapshot.runs[-1]))
            if plan.upcoming and watch.stop_if_unused():
                self._launcher.tell(
                    f"start {trial.number} is up; stopping it to try a smaller change"
                )
            else:
                self._is_settled, self._ended = True, _IN_USE if plan.upcoming else None
                self._on_settled(self._report(plan, snapshot))

        watch = TrialWatch(
            self._supervisor, on_ready, launch.settings.get("--port", str(DEFAULT_PORT))
        )
        self._last = start = self._launcher.start(launch.argv, launch.environ, watch)
        if watch.was_ready and watch.was_stopped:
            self._runs[-1].ended, self._runs[-1].ended_by = True, "SIGTERM"
            return
        run = _run_of(start)
        if watch.was_ready:
            self._runs[-1] = run.model_copy(update={"number": trial.number})
            return
        self._ended = self._why_it_stands(start, watch)
        if self._ended and run.outcome != "healthy":
            plan.record_cut_short(self._add(run))
            return
        plan.record(self._add(run))
        self._tell_result(plan)
        self._ended = self._ended if plan.upcoming else None

    def _why_it_stands(self, start: Start, watch: TrialWatch) -> str | None:
        """Why no start may follow this one."""
        run = _run_of(start)
        if self._supervisor.is_told_to_stop:
            return _SIGNALLED
        is_interrupted = run.ended_by in [number.name for number in STOP_SIGNALS]
        if not watch.was_stopped and (is_interrupted or start.ending.exit_code in _STOP_CODES):
            return _SIGNALLED
        if run.outcome == "runtime_crash":
            return "it crashed after it was ready"
        if watch.has_answered:
            return _IN_USE
        is_known = start.report and run.outcome in ("healthy", "startup_failure")
        return None if is_known else "its outcome is unknown"

    def _wait_for_the_last(self) -> None:
        """They hold its memory and its ports."""
        if not self._supervisor.is_gone(0):
            self._launcher.tell(
                "waiting for the last start's processes, which SIGKILL has not ended"
            )
        while not (self._supervisor.is_told_to_stop or self._supervisor.is_gone(1)):
            continue
        if self._supervisor.is_told_to_stop:
            raise StoppedError

    def _add(self, run: Run) -> Run:
        self._runs.append(run.model_copy(update={"number": len(self._runs) + 1}))
        return self._runs[-1]

    def _tell_result(self, plan: Plan) -> None:
        trial = plan.trials[-1]
        opening = "\n" if self._last.ending.mid_line else ""
        self._launcher.tell(f"{opening}start {trial.number}: {words.result_of(trial)}")

    def _report(self, plan: Plan, last: Report) -> Report:
        retry = plan.result(self._ended)
        retry.conclusion = words.conclusion_of(retry)
        causes = [run.root_cause for run in self._runs if run.root_cause]
        counts = Counter(cause.fingerprint for cause in causes)
        failures = [
            FailureCount.once(cause).model_copy(update={"count": counts[fingerprint]})
            for fingerprint, cause in {cause.fingerprint: cause for cause in causes}.items()
        ]
        return last.model_copy(
            update={
                "outcome": self._runs[-1].outcome,
                "runs": list(self._runs),
                "total_runs": len(self._runs),
                "failed_runs": sum(run.failed for run in self._runs),
                "failures": failures,
                "retry": retry,
            }
        )


def _run_of(start: Start) -> Run:
    """A start that exits with an error has failed, even if it wrote nothing that we know."""
    run = start.report.runs[-1] if start.report and start.report.runs else None
    if run and run.outcome != "unrecognized":
        return run
    outcome: Outcome = "startup_failure" if start.report and start.ending.status else "unrecognized"
    return Run(outcome=outcome, first_line=1, last_line=1)


def _invocation(command: Sequence[str], environ: Mapping[str, str], failure: Run) -> Invocation:
    inspector, seen = inspector_of(command, environ), failure.environment
    declared = in_command(list(map(plain_word, command)), pasted=False)
    image = declared.container if declared else None
    version = seen.vllm_version or (image.version if image else inspector.version())
    release = resolve(version or next(iter(seen.likely_releases), None))
    filed = []
    if declared:
        launch, _ = inspector.with_config(declared_launch(declared, release, environ), release)
        filed = launch.filed
    return Invocation.of(command, environ, release, filed)
