"""Describe a failed run's root: what it is, where it stands, and what to do."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from vllm_triage import limits
from vllm_triage.classify.record import Failure
from vllm_triage.classify.sites import Site
from vllm_triage.diagnose import category
from vllm_triage.diagnose.category import Naming
from vllm_triage.diagnose.fingerprint import fingerprint
from vllm_triage.diagnose.verdict import Verdict
from vllm_triage.library.matcher import Matched, Matcher, Subject
from vllm_triage.library.situation import Situation
from vllm_triage.model import Owner, Phase, RootCause
from vllm_triage.parse import endings
from vllm_triage.parse.bounded import fitted
from vllm_triage.parse.types import Ending, ParsedRun
from vllm_triage.privacy.secrets import mask_secrets

# Where the log has no message to match, signatures match one of these texts instead.
_ONLY_ECHOES = "cause missing: only echoes"
_WORKER_EXITED = "cause missing: worker exited"
_TEARDOWN = "cause missing: only a teardown"
_CUT_SHORT = "cause missing: traceback cut short"
_NO_ERROR = "cause missing: no error logged"
_UNASKED_STOP = "cause missing: shut down unasked"
_GONE = "cause missing: gone without a word"
_STOPPED_ALONE = "cause missing: engine stopped alone"
_INSTALL_FAILED = "install failed"
_WORKERS_EXIT = r"\b(?P<name>VllmWorker(?:Process)?)\b.* died.{0,20}exit code: (?P<code>-?\d+)"
_IS_FIRST = "It is the first failure that does not follow from another."


@dataclass(frozen=True, slots=True)
class Evidence:
    message: str
    line: int
    matched: Matched | None
    # The link of the root's chain that `message` quotes.
    index: int = 0
    site: Site | None = None


def _texts_of(ended_by: str | None, ending: Ending) -> tuple[str, ...]:
    """What signatures match for an ending. For two, the fix depends on the teller's own words."""
    if ended_by is None:
        return ()
    words = (ending.text,) if ended_by in (endings.REFUSED, "probe") else ()
    return (*words, f"ended by {ended_by}")


class CauseFinder:
    def __init__(
        self,
        verdict: Verdict,
        last: ParsedRun,
        ending: Ending,
        matcher: Matcher,
        situation: Situation,
    ) -> None:
        self._verdict = verdict
        self._last = last
        self._ending = ending
        self._matcher = matcher
        self._situation = situation
        self._phase: Phase = verdict.root.record.phase if verdict.root else last.phase
        self._told = _texts_of(verdict.ended_by, ending)

    def evidence(self) -> Evidence:
        root, absence = self._verdict.root, self._verdict.absence
        if absence:
            how = _STOPPED_ALONE if absence.was_stopped_alone else _GONE
            matched = self._match(*self._told, None if absence.exit_code else how, _NO_ERROR)
            return Evidence(absence.text, absence.line, matched)
        if root is None:
            return self._from_ending()
        if root.record.voice == "cut":
            return self._from_cut_traceback(root)
        if root.is_bare_echo:
            return self._from_echoes(root)
        if root.chain.is_of_a_teardown and not root.record.is_interruption:
            return self._from_teardown(root)
        return self._from_error(root)

    def describe(self, evidence: Evidence) -> tuple[RootCause, Naming]:
        root, matched, site = self._verdict.root, evidence.matched, evidence.site
        # A paste of the error alone has passed no phase, which does not put it among the imports.
        is_placed = self._phase != "import" or (
            root and site and root.chain.origin.phase == "import"
        )
        phase = self._phase if is_placed else None
        # Masked before it is cut, so that no half of a token is left unrecognised.
        message = fitted(
            mask_secrets(evidence.message[: 2 * limits.MESSAGE_CHARS]), limits.MESSAGE_CHARS
        )
        subject = root.chain.subject_of(evidence.index) if root else None
        if matched:
            naming = category.by_signature(matched, subject)
        elif root and subject:
            naming = category.by_record(root.record, phase, subject, message, self._situation)
            explanation = f"{naming.advice.explanation} {_IS_FIRST}"
            naming = naming._replace(advice=naming.advice._replace(explanation=explanation))
        else:
            naming = category.by_nothing(self._situation)
        if root and root.record.is_side_work and naming.confidence == "high":
            # It was caught, so that it came last does not show that it ended the run.
            naming = naming._replace(confidence="medium")
        cause = RootCause(
            signature=matched.signature.id if matched else None,
            category=naming.category,
            confidence="low" if self._verdict.is_doubtful else naming.confidence,
            summary=naming.summary,
            explanation=naming.advice.explanation,
            message=message,
            line=evidence.line,
            phase=phase,
            fingerprint=fingerprint(message, site.function if site else "", matched),
            location=site and site.location,
            package=site and site.package,
            references=matched.signature.references if matched else [],
        )
        return cause, naming

    def _match(self, *texts: str | None, owner: Owner = "vllm") -> Matched | None:
        subjects = (Subject(text, self._phase, owner=owner) for text in texts if text)
        found = (self._matcher.best(subject, self._situation, "cause") for subject in subjects)
        return next(filter(None, found), None)

    def _from_ending(self) -> Evidence:
        ending, told = self._ending, self._told
        if self._verdict.ended_by == endings.REFUSED:
            matched = self._match(*told, owner="container")
        else:
            matched = self._match(*told, _NO_ERROR)
        stop = self._last.stop
        if stop and not (ending.text or told or ending.exit_code):
            return Evidence("Shutting down", stop.line, self._match(_UNASKED_STOP, _NO_ERROR))
        message = ending.text or (told[-1] if told else f"exit code {ending.exit_code}")
        return Evidence(message, ending.line or self._last.last_line, matched)

    def _from_cut_traceback(self, root: Failure) -> Evidence:
        incident = root.incident
        link = incident.links[-1]
        lines = [incident.heading, *link.frame_lines[-2:]]
        message = "\n".join(line.strip() for line in lines if line.strip(" ^~"))
        is_explained = self._verdict.ended_by in endings.EXPLAINED
        matched = self._match(*(self._told if is_explained else ()), _CUT_SHORT)
        line = incident.first_line if incident.heading else max(incident.first_line, link.line)
        return Evidence(message or "Traceback", line, matched, root.chain.telling, root.record.site)

    def _from_teardown(self, root: Failure) -> Evidence:
        chain, index = root.chain, root.chain.telling
        line = root.incident.links[index].line
        return Evidence(chain.text_of(index), line, self._match(_TEARDOWN), index, root.record.site)

    def _from_echoes(self, root: Failure) -> Evidence:
        chain = root.chain
        by_ending = self._match(*self._told) if self._ending_may_explain(root) else None
        matched = by_ending or self._match(*self._told_by_echoes(root))
        # That the wait for a process ran out is all that the log knows of it.
        timeouts = [i for i, s in chain.subjects.items() if s.type.endswith("TimeoutError")]
        texts = [*map(chain.text_of, (chain.telling, *timeouts))]
        if by_ending and self._ending.text:
            # The echo does not show what the headline says.
            texts.append(self._ending.text)
        message = "\n".join(dict.fromkeys(texts))
        return Evidence(message, root.incident.links[chain.telling].line, matched, chain.telling)

    def _told_by_echoes(self, root: Failure) -> Iterator[str]:
        """The most telling first. Once one child is lost, the others are told to stop."""
        chain = root.chain
        echoes = (f for f in self._verdict.fatal if f.record.voice == "echo")
        signals = list(filter(None, (echo.chain.child_signal for echo in echoes)))
        if root.part.engine_stopped_alone(root.incident):
            yield _STOPPED_ALONE
        yield from (f"ended by {name}" for name in signals if name not in endings.REQUESTED)
        worker = re.search(_WORKERS_EXIT, chain.subjects[chain.telling].text[:300])
        if worker and self._verdict.ended_by not in endings.REQUESTED:
            yield f"{_WORKER_EXITED}, {worker['name']} with {worker['code']}"
        yield from (f"ended by {name}" for name in signals)
        yield f"{_ONLY_ECHOES}, first {chain.echoes[chain.telling].signature.id}"

    def _ending_may_explain(self, echo: Failure) -> bool:
        ended_by = self._verdict.ended_by
        if ended_by == "probe" and echo.part.runs_under_ray:
            # A replica that has died fails its next health check too.
            return (self._ending.line or 0) < echo.incident.first_line
        # A front end that outlives its engine is often stopped by hand afterwards.
        return ended_by not in endings.REQUESTED or ended_by in endings.EXPLAINED

    def _from_error(self, root: Failure) -> Evidence:
        index, matched = category.best_match(root, self._situation)
        ended_by, own = self._verdict.ended_by, root.chain.ended_by
        is_kill = root.record.is_interruption or own in ("SIGKILL", "oom-kill", "node-failure")
        is_kill |= root.record.kind.name == "child-killed"
        if root.record.owner == "installer":
            matched = matched or self._match(_INSTALL_FAILED, owner="installer")
        elif ended_by in endings.EXPLAINED and is_kill:
            matched = (matched if own == ended_by else None) or self._match(*self._told) or matched
        elif matched is None and (root.incident.ending or own):
            # A shell spoke another language, or a handler had words of its own.
            matched = self._match(f"ended by {own}")
        elif matched is None and root.record.kind.name == "child-killed":
            signal = root.chain.child_signal
            is_fault = signal and signal not in endings.REQUESTED
            matched = self._match(f"ended by {signal}" if is_fault else None, _ONLY_ECHOES)
        message, line = (
            category.quoted_message(root, index, matched),
            root.incident.links[index].line,
        )
        if matched and matched.earlier and matched.signature.match.quote_earlier:
            message = f"{matched.earlier.text.strip()}\n{root.chain.text_of(index)}"
            line = matched.earlier.number
        return Evidence(message, line, matched, index, root.chain.sites[index])
