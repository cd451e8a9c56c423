"""Name the pod, unit or log stream that a line of a journal or an export came from."""

from collections.abc import Collection, Mapping
from functools import lru_cache

from vllm_triage.model import Report

# They speak of other units, so their lines belong to no replica.
_SYSTEM_VOICES = (
    *("systemd", "init.scope", "kernel", "earlyoom", "oomd", "slurm"),
    *("kubelet", "k3s", "dockerd", "containerd", "crio"),
)


def _of_kubernetes(part: str) -> tuple[str, ...]:
    """A shipper's nested field, as it is and as the stores flatten it."""
    shippers = ("", "k8s.", "k8s_", "kubernetes.", "kubernetes_")
    return tuple(f"{shipper}{part}{end}" for shipper in shippers for end in ("", "_name", ".name"))


# Each row is one part of a name, as the stores spell its field. The first field present counts.
_POD = (
    (*_of_kubernetes("namespace"), "kube_namespace", "kubernetes.pod_namespace", "PodNamespace"),
    (*_of_kubernetes("pod"), "podName", "PodName", "ContainerGroupName_s"),
    (*_of_kubernetes("container"), "containerName", "ContainerName", "Container Name"),
)
_UNIT = (
    ("_HOSTNAME", "host", "Host", "hostname", "host.name"),
    (
        *("CONTAINER_NAME", "_SYSTEMD_USER_UNIT", "_SYSTEMD_UNIT", "SYSLOG_IDENTIFIER"),
        *("logStreamName", "@logStream", "unit", "service", "Service"),
        *("service_name", "service.name"),
    ),
)
# These may also tell one server's streams or nodes apart, so `signers.py` weighs them.
_BYLINES = ("instanceId", "instance", "replica_id", "container_id", "filename")
_POD_NAMES = frozenset(_POD[1])
POD_FIELDS = _POD_NAMES.union(_POD[2])
NAMING_FIELDS = frozenset(field for row in (*_POD, *_UNIT, _BYLINES) for field in row)
_LONGEST_PART = 200
_LONGEST_REPEATED = 2_000


def is_system_voice(identifier: object) -> bool:
    return isinstance(identifier, str) and identifier.startswith(_SYSTEM_VOICES)


def replica_of(fields: Mapping[str, object]) -> str:
    """No pid is part of a name: a unit's children have their own, and so has its next start."""
    present = NAMING_FIELDS.intersection(fields)
    if not present or is_system_voice(fields.get("SYSLOG_IDENTIFIER")):
        return ""
    values = (next(filter(None, map(fields.get, row)), None) for row in _rows_for(present))
    label = "/".join(v.strip('"')[:_LONGEST_PART] for v in values if isinstance(v, str))
    return label if label.isprintable() else ascii(label)


@lru_cache(maxsize=64)
def _rows_for(present: frozenset[str]) -> list[list[str]]:
    """Without a pod, only its host tells a container from its namesake."""
    rows = (_UNIT[0], _POD[2] + _UNIT[1]) if present.isdisjoint(_POD[1]) else _POD
    return [[key for key in row if key in present] for row in rows]


def byline_of(fields: Mapping[str, object]) -> str:
    """A pod's name says it all, and a `filename` in Python's logging is the code's."""
    if not _POD_NAMES.isdisjoint(fields):
        return ""
    values = (fields[key] for key in _BYLINES if key in fields)
    return "".join(f"{v} " for v in values if isinstance(v, str) and not v.endswith(".py"))


def repeatable(fields: Mapping[str, object]) -> dict[str, object]:
    """For fields that go with each of many lines: if they are large, just those that name one."""
    if len(str(fields)) <= _LONGEST_REPEATED:
        return dict(fields)
    labels = fields.get("labels")
    every = {**labels, **fields} if isinstance(labels, dict) else fields
    return {k: str(v)[:_LONGEST_PART] for k, v in every.items() if v and k in NAMING_FIELDS}


def with_short_labels(
    report: Report, replicas: Collection[str], full_labels: Mapping[str, str]
) -> Report:
    """A replica is shown by what sets it apart, so a sole one has no label."""
    each = [full_labels.get(run.container or "", run.container or "") for run in report.runs]
    labels = set(filter(None, each))
    if not labels or not all(label in replicas for label in labels):
        return report
    names = _short_names(labels)
    runs = [
        run.model_copy(update={"container": names.get(label) or None})
        for run, label in zip(report.runs, each, strict=True)
    ]
    return report.model_copy(update={"runs": runs})


def _short_names(labels: Collection[str]) -> dict[str, str]:
    parts = {label: label.split("/") for label in labels}
    shared = set.intersection(*map(set, parts.values()))
    names = {label: "/".join(p for p in own if p not in shared) for label, own in parts.items()}
    told_apart = len({*names.values()} - {""}) == len(names)
    return names if told_apart or len(names) == 1 else {label: label for label in labels}
