"""Spend the tries: say what to start next, and in the end what was learned."""

from collections.abc import Iterator, Sequence

from vllm_triage.launch.words import spelled
from vllm_triage.library.policy import is_spare_word
from vllm_triage.model import Retry, Run, Trial
from vllm_triage.privacy.masking import mask_in_place
from vllm_triage.retry.invocation import Invocation
from vllm_triage.retry.moves import Move
from vllm_triage.retry.search import Search, Step, error_of


class Plan:
    """`upcoming` is the next start. Tell `record` how each one went."""

    def __init__(self, own: Invocation, failure: Run, tries: int, *, may_stop: bool) -> None:
        """`may_stop`: a server that has answered no request can be told from one that has."""
        self._own = own
        self._left = tries
        self._search = Search(own, failure, in_groups=may_stop)
        self._may_stop = may_stop
        self._errors = {error_of(failure)}
        self._best: Step | None = None
        self._is_searching = True
        self.trials = [Trial(number=1, result="failed", summary=_summary(failure))]
        self.upcoming = self._search.first()
        self._is_complete = self.upcoming is None

    def announced(self) -> Trial:
        step = self.upcoming or Step(self._own, (), "")
        to_set, unset = self._change_to(step.launch)
        trial = Trial(number=len(self.trials) + 1, set=to_set, unset=unset, reason=step.reason)
        mask_in_place(trial, ())
        return trial

    def record(self, start: Run) -> None:
        """After a start that is ready, `upcoming` is set only if it is worth stopping for."""
        trial, step = self.announced(), self.upcoming
        self.trials.append(trial)
        self._search.tried.update(step.moves if step else ())
        self._left -= 1
        trial.summary = _summary(start)
        if not start.failed:
            trial.result, self._best = "started", step
        else:
            trial.result = "same-error" if error_of(start) in self._errors else "other-error"
            self._errors.add(error_of(start))
        if self._is_searching:
            self.upcoming = self._next_after(start)
        else:
            self.upcoming, self._best = None, None if start.failed else step

    def record_cut_short(self, start: Run) -> None:
        self.trials.append(self.announced().model_copy(update={"summary": _summary(start)}))
        self._search.tried.update(self.upcoming.moves if self.upcoming else ())

    def result(self, ended: str | None = None) -> Retry:
        """`ended` says what cut it short."""
        search, best = self._search, self._best
        retry = Retry(trials=[trial.model_copy() for trial in self.trials], ended=ended)
        retry.is_complete = self._is_complete and not ended
        if best:
            retry.started = True
            retry.set, retry.unset = self._change_to(best.launch)
            retry.fails_with = self._own.change_to(best.launch)[0]
            retry.command = best.launch.command
            retry.costs = list(dict.fromkeys(_costs(best.moves, retry)))
        else:
            retry.failure = search.failure.number
            retry.ruled_out, retry.not_tried = _worded(search.ruled_out), _worded(search.not_tried)
            retry.not_tried = [text for text in retry.not_tried if text not in retry.ruled_out]
            held = search.choices.held_back.items()
            retry.held_back = [f"{text} ({why})" for text, why in held]
        mask_in_place(retry, ())
        return retry

    def _next_after(self, start: Run) -> Step | None:
        step = self._search.after(start)
        self._is_complete = step is None
        if self._best is None:
            return step if self._left else None
        # One try is always kept for going back to the launch that is known to start.
        if step and self._left >= 2 and self._may_stop:
            return step
        self._is_searching = False
        return self._best._replace(reason="the best that started") if start.failed else None

    def _change_to(self, launch: Invocation) -> tuple[dict[str, str], list[str]]:
        olds, news = self._own.change_to(launch)
        return news, [name for name in olds if name not in news]


def _summary(run: Run) -> str:
    return run.root_cause.summary if run.root_cause else ""


def _costs(moves: Sequence[Move], retry: Retry) -> Iterator[str]:
    def is_part(name: str, whole: str) -> bool:
        return name == whole or name.startswith(f"{whole}.") or whole.startswith(f"{name}.")

    for move in moves:
        own = (*move.to_set, *move.unset)
        names = [n for n in (*retry.set, *retry.unset) if any(is_part(n, each) for each in own)]
        if names and move.cost:
            yield move.cost
        elif not move.to_set:
            lost = (name for name in names if name in retry.unset and not is_spare_word(name))
            yield from (f"You lose `{spelled(n, retry.fails_with[n])}`." for n in lost)


def _worded(moves: Sequence[Move]) -> list[str]:
    def worded(move: Move) -> str:
        added = " ".join(spelled(name, value) for name, value in move.to_set.items())
        return f"with `{added}`" if added else f"without `{' '.join(move.unset)}`"

    return list(dict.fromkeys(map(worded, moves)))
