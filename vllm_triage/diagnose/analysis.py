"""Take one log's runs from the parser as they end, and turn them into a report."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from vllm_triage import dropped, limits
from vllm_triage.diagnose.history import History
from vllm_triage.diagnose.losses import losses_in_parsing
from vllm_triage.diagnose.pairing import is_later_part_of, paired, streams_in
from vllm_triage.diagnose.run import NotVllm, diagnose_run
from vllm_triage.facts import Facts
from vllm_triage.knowledge.releases import is_other_build
from vllm_triage.library.loader import Library
from vllm_triage.library.matcher import Matcher
from vllm_triage.model import Report, Run
from vllm_triage.parse.endings import REFUSED, most_telling
from vllm_triage.parse.origin import origin_of
from vllm_triage.parse.ownership import own_job
from vllm_triage.parse.parser import LogParser
from vllm_triage.parse.restarts import last_words
from vllm_triage.parse.surroundings import Surroundings
from vllm_triage.parse.types import Ending, ParsedRun

if TYPE_CHECKING:
    from vllm_triage.machine.inspector import Inspector

_SNIPPET_LINES = 20
_ONLY_A_COMMAND = (
    "This is a launch with no log. `vllm-triage check -- COMMAND` finds its faults without "
    "starting it."
)


@dataclass(slots=True, eq=False, repr=False)
class _Ended:
    """A run that another has followed."""

    parsed: ParsedRun
    # Kept so that following a log does not diagnose old runs again and again.
    diagnosis: Run | NotVllm | None = None


class Analysis:
    def __init__(
        self,
        source: str,
        library: Library,
        *,
        live: bool = False,
        explain: bool = False,
        takes_snippets: bool = False,
    ) -> None:
        self._takes_snippets = takes_snippets
        self._explain = explain
        self.source = source
        self.parser = LogParser(source, self._run_ended, library.line_triggers, live=live)
        self.notes: list[str] = []
        self._matcher = Matcher(library)
        self._history = History()
        self._recent: deque[_Ended] = deque()
        self._identities: set[tuple[str, str]] = set()
        self._in_second_paste = False
        # It speaks for the latest runs only.
        self.inspector: Inspector | None = None
        self._launch: tuple[list[str], dict[str, str]] | None = None

    def launched(self, argv: Sequence[str], environ: Mapping[str, str]) -> None:
        self._launch = (list(argv), dict(environ))
        self.parser.assume_vllm(any("vllm" in word for word in argv[:4]))

    def so_far(self) -> "Analysis":
        """One that has read every line, while this one may wait to learn whose some are."""
        if not self.parser.awaits_hindsight:
            return self
        shared = (self._matcher, *self._recent, *self._history.kept)
        guess = deepcopy(self, {id(unchanging): unchanging for unchanging in shared})
        guess.parser.settle()
        return guess

    def report(self, exit_code: int | None = None) -> Report:
        earlier, last = self._latest_runs()
        if streams := streams_in([*(ended.parsed for ended in earlier), *last]):
            told = [Ending(exit_code=exit_code), *self._pasted_endings(last[-1])]
            runs = self._diagnose_paired(streams, self.parser.surroundings, told)
            return self._history.report(runs, [self.source], self._all_notes())
        stderr = (
            [earlier.pop().parsed] if earlier and is_later_part_of(earlier[-1].parsed, last) else []
        )
        runs = _of_vllm(self._diagnose_ended(ended) for ended in earlier)
        finals = []
        for run in last:
            given = [Ending(exit_code=exit_code)] if run is last[-1] else []
            pasted = self._pasted_endings(run, only_by_name=not given)
            ending = most_telling([*given, *pasted, *_own_exits(run)])
            parts = [run, *stderr]
            finals.append(self._diagnose_latest(parts, self.parser.surroundings, ending))
        # With several containers, the one that failed is what the user came for.
        runs += sorted(_of_vllm(finals), key=lambda run: (run.failed, run.outcome != "healthy"))
        notes = [found.note for found in finals if isinstance(found, NotVllm) and found.note]
        if not runs and not notes and self.parser.mentioned_command:
            notes = [_ONLY_A_COMMAND]
        return self._history.report(runs, [self.source], [*notes[:1], *self._all_notes()])

    def merged_report(self, others: Sequence["Analysis"], exit_code: int | None) -> Report:
        """One launch told in several files. Their runs are paired from the end."""
        analyses = [self, *others]
        surroundings = Surroundings()
        streams, told = [], [Ending(exit_code=exit_code)]
        for analysis in analyses:
            own = analysis.parser.surroundings
            surroundings.facts = Facts(own.facts, surroundings.facts)
            surroundings.pastes.packages |= own.pastes.packages
            surroundings.pastes.config = surroundings.pastes.config or own.pastes.config
            surroundings.orchestrator = surroundings.orchestrator or own.orchestrator
            earlier, last = analysis._latest_runs()
            streams.append([*(ended.parsed for ended in earlier), *last])
            told += [replace(e, source=analysis.source) for e in analysis._pasted_endings(last[-1])]
        runs = self._diagnose_paired(streams, surroundings, told)
        history = max((analysis._history for analysis in analyses), key=lambda h: h.total)
        notes = dict.fromkeys(note for analysis in analyses for note in analysis._all_notes())
        return history.report(runs, [a.source for a in analyses], list(notes))

    def _diagnose_paired(
        self, streams: Sequence[Sequence[ParsedRun]], surroundings: Surroundings, told: list[Ending]
    ) -> list[Run]:
        """What is `told` is of the last start."""
        starts, runs = paired(streams), []
        for parts in starts:
            logged = [replace(e, source=part.source) for part in parts for e in _own_exits(part)]
            if parts is starts[-1]:
                ending = most_telling([*told, *logged])
                runs.append(self._diagnose_latest(parts, surroundings, ending))
            else:
                runs.append(self._diagnose(parts, surroundings, most_telling(logged)))
        return _of_vllm(runs)

    def _diagnose(
        self,
        parts: Sequence[ParsedRun],
        surroundings: Surroundings,
        ending: Ending,
        *,
        brief: bool = False,
    ) -> Run | NotVllm:
        explain = self._explain and not brief
        return diagnose_run(
            parts, surroundings, ending, self._matcher, brief=brief, explain=explain
        )

    def _diagnose_latest(
        self, parts: Sequence[ParsedRun], surroundings: Surroundings, ending: Ending
    ) -> Run | NotVllm:
        """By the log alone, and then with the machine, if that can help and is the log's."""
        run, inspector = self._diagnose(parts, surroundings, ending), self.inspector
        if inspector is None or not isinstance(run, Run) or run.outcome == "healthy":
            return run
        is_contained = run.environment.orchestrator == "docker"
        logged, installed = (
            run.environment.vllm_version,
            None if is_contained else inspector.version(),
        )
        if is_other_build(logged, installed):
            run.notes.append(
                f"The log is of vLLM {logged}, and {installed} is installed here, so this machine "
                "was left out. `--python` names another environment."
            )
            return run
        if inspector.saw_oom_kill and run.root_cause and _is_unexplained(run):
            ending = replace(ending, reason="oom-kill")
        return diagnose_run(
            parts, surroundings, ending, self._matcher, explain=self._explain, inspector=inspector
        )

    def _pasted_endings(self, run: ParsedRun, *, only_by_name: bool = False) -> list[Ending]:
        surroundings = self.parser.surroundings
        job = own_job(self.source, surroundings.job)
        status = surroundings.statuses.ending_of(run.container, job, only_by_name=only_by_name)
        return [status] if only_by_name else [status, self.parser.ending_above]

    def _latest_runs(self) -> tuple[list[_Ended], list[ParsedRun]]:
        """The recent runs that are over, and the last run of each container."""
        earlier = list(self._recent)
        current = self.parser.current_runs()
        last = []
        for run in current:
            before = next((e for e in earlier[::-1] if e.parsed.container == run.container), None)
            if before and (not _has_substance(run) or self._is_second_paste(run)):
                earlier.remove(before)
                # People paste an excerpt and then the whole.
                is_fuller = _fullness(run) > _fullness(before.parsed) and bool(
                    run.identities & before.parsed.identities
                )
                run = run if is_fuller else before.parsed
            last.append(run)
        last = (
            [run for run in last if (run.is_vllm and _has_substance(run)) or _was_refused(run)]
            or [run for run in last if run.is_vllm or run.incidents.total]
            or last[:1]
        )
        command = last[-1].launch.mentioned or self.parser.mentioned_command
        launch = replace(last[-1].launch, mentioned=command)
        is_snippet = self._takes_snippets and not earlier and _is_snippet(last[-1])
        last[-1] = replace(last[-1], launch=launch, is_snippet=is_snippet)
        return earlier, [self._with_launch(run) for run in last]

    def _with_launch(self, run: ParsedRun) -> ParsedRun:
        if self._launch is None:
            return run
        argv, environ = self._launch
        return replace(run, launch=replace(run.launch, argv=argv, environ=environ))

    def _is_second_paste(self, run: ParsedRun) -> bool:
        """A run without time stamps is one if the run before it was."""
        if not run.identities:
            return self._in_second_paste
        return any((run.container, identity) in self._identities for identity in run.identities)

    def _run_ended(self, run: ParsedRun) -> None:
        self._in_second_paste = self._is_second_paste(run)
        if self._in_second_paste or not (run.is_vllm and _has_substance(run)):
            return
        if _is_only_the_notice(run, self.parser.ending_above):
            return
        if len(self._identities) < limits.COUNTED_RUNS:
            self._identities.update((run.container, identity) for identity in run.identities)
        self._recent.append(_Ended(run))
        while len(self._recent) >= limits.RUNS[1] or self._holds_too_much():
            oldest = self._recent.popleft()
            if not self._history.is_counting:
                self._history.pass_over()
            elif isinstance(diagnosis := self._diagnose_ended(oldest, brief=True), Run):
                self._history.add(diagnosis)

    def _holds_too_much(self) -> bool:
        older = list(self._recent)[:-1]
        return sum(ended.parsed.chars for ended in older) > limits.RECENT_RUNS_CHARS

    def _diagnose_ended(self, ended: _Ended, *, brief: bool = False) -> Run | NotVllm:
        if ended.diagnosis is None or brief:
            parts, ending = (
                [self._with_launch(ended.parsed)],
                most_telling(_own_exits(ended.parsed)),
            )
            ended.diagnosis = self._diagnose(parts, self.parser.surroundings, ending, brief=brief)
        return ended.diagnosis

    def _all_notes(self) -> list[str]:
        return [
            *self.notes,
            *self.parser.orderer.notes,
            *losses_in_parsing(self.parser, (ended.parsed for ended in self._recent)),
            *map(dropped.SIGNATURE.format, sorted(self._matcher.too_slow)),
        ]


def _is_unexplained(run: Run) -> bool:
    is_silent = run.root_cause is not None and run.root_cause.category == "missing-root"
    return is_silent or run.ended_by == "SIGKILL"


def _of_vllm(diagnoses: Iterable[Run | NotVllm]) -> list[Run]:
    return [diagnosis for diagnosis in diagnoses if isinstance(diagnosis, Run)]


def _own_exits(run: ParsedRun) -> list[Ending]:
    """An exit that the server answered after, or got ready after, was another program's."""
    last_sign = max(run.served_at, run.ready.reached_at if run.ready else 0)
    return [ending for ending in run.exits if ending.told_at > last_sign]


def _is_snippet(run: ParsedRun) -> bool:
    return run.last_line <= _SNIPPET_LINES and not run.has_started


def _was_refused(run: ParsedRun) -> bool:
    return not run.has_started and any(ending.reason == REFUSED for ending in run.exits)


def _has_substance(run: ParsedRun) -> bool:
    """A lone "detected platform" line may come from a benchmark or `collect_env`."""
    if run.install.names_vllm and run.install.gave_up:
        return True
    incidents = run.all_incidents()
    if run.phases or not incidents:
        return bool(run.phases or last_words(run)) or _was_refused(run)
    # A command that failed beside a server which goes on answering was not that server.
    is_own = any(origin_of(incident).program == "vllm" for incident in incidents)
    return is_own and run.served_at < incidents[0].logged_at


def _is_only_the_notice(run: ParsedRun, of_the_log_below: Ending) -> bool:
    return not run.phases and [i.ending for i in run.all_incidents()] == [of_the_log_below]


def _fullness(run: ParsedRun) -> tuple[bool, bool, int]:
    return run.first_death is not None, run.ready is not None, run.last_line - run.first_line
