"""Decide under which label a line is read, from all that its envelopes call it."""

from collections import defaultdict

from vllm_triage import limits
from vllm_triage.repair.replicas import is_system_voice
from vllm_triage.repair.signers import Signers, heading_in, is_of_a_front_end, name_in

_MOST = 16 * limits.CONTAINERS


class Labels:
    def __init__(self) -> None:
        # Each replica's label, and the literals that all its lines hold.
        self.replicas: dict[str, tuple[bytes, ...]] = {}
        # What the latest heading calls the lines below it.
        self.heading = ""
        # Then words beside a server's lines are only what a script printed in between.
        self.has_unnamed_lines = False
        # Replicas that relay containers, as a unit that runs Compose does.
        self._relays: set[str] = set()
        # The full names of servers that only their processes tell apart.
        self._housemates: dict[str, str] = {}
        self._signers: defaultdict[str, Signers] = defaultdict(Signers)

    @property
    def in_full(self) -> dict[str, str]:
        """For each label under which the first of several servers was read."""
        several = ((outer, s) for outer, s in self._signers.items() if s.others)
        return {
            outer: _joined(outer, signers.first) for outer, signers in several
        } | self._housemates

    def name_housemate(self, label: str, outer: str, name: str, pid: int) -> None:
        """Of the servers behind the outer label, the one that is read under this label."""
        self.replicas.pop(self._housemates.get(label, ""), None)
        self._housemates[label] = full = _joined(outer, name)
        self.replicas[full] = (*self._literals_of(outer), f"pid={pid})".encode())

    def adopt(self, other: "Labels") -> None:
        self._signers.update({outer: s for outer, s in other._signers.items() if s.names_recur})

    def literals_of(self, label: str) -> tuple[bytes, ...]:
        """What every line of a container holds."""
        return self._literals_of(self.in_full.get(label, label))

    def of_unit(self, host_and_unit: str) -> str:
        """The replica, for journald's `host unit[`."""
        host, _, identifier = host_and_unit.removesuffix("[").partition(" ")
        if is_system_voice(identifier):
            return ""
        # With its bracket, `vllm` is not found in the lines of `vllm-b`.
        self._remember(replica := f"{host}/{identifier}", [host_and_unit.encode()])
        return replica

    def of_line(self, container: str, replica: str, byline: str, text: str) -> str | None:
        """None if the line may be anyone's."""
        if text.startswith("==") or " logs " in text:
            self.heading = heading_in(text) or self.heading
        outer = self._of_replica(container, replica) if replica else container
        if not (byline or self.heading or self.has_unnamed_lines):
            self.has_unnamed_lines = is_of_a_front_end(text)
        has_room = outer in self._signers or len(self._signers) < _MOST
        is_weighed = (byline or self.heading) and has_room and not self.has_unnamed_lines
        signed = self._of_signer(outer, name_in(byline), text) if is_weighed else None
        return (outer or None) if signed is None else signed

    def _of_replica(self, container: str, replica: str) -> str:
        if container and len(self._relays) < _MOST:
            self._relays.add(replica)
        if container or replica in self._relays:
            return container
        if replica not in self.replicas:
            self._remember(replica, replica.encode().split(b"/"))
        return replica

    def _of_signer(self, outer: str, own_name: str, text: str) -> str | None:
        signers, name = self._signers[outer], _joined(self.heading, own_name)
        if not (name and signers.is_one(name, text)):
            return None
        label = _joined(outer, name)
        if label not in self.replicas:
            self._remember(label, [*self._literals_of(outer), *own_name.encode().split(b"/")])
        if name != signers.first:
            return label
        return outer if signers.others else None

    def _literals_of(self, label: str) -> tuple[bytes, ...]:
        return self.replicas.get(label, (label.encode(),) if label else ())

    def _remember(self, replica: str, literals: list[bytes]) -> None:
        if len(self.replicas) < _MOST:
            self.replicas.setdefault(replica, tuple(filter(None, literals)))


def _joined(outer: str, inner: str) -> str:
    return f"{outer}/{inner}".strip("/")
