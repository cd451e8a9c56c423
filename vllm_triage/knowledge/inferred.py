"""The release to advise for, where only the frames tell of it."""

from collections.abc import Sequence
from dataclasses import replace

from vllm_triage.knowledge.releases import Release, resolve


def release_among(names: Sequence[str], *, is_published: bool) -> Release:
    """What holds for each of `names`, which are oldest first.

    Unless it is one published release, it counts as a development build between them: no fix
    sets what one of them lacks.
    """
    members = [resolve(name) for name in names]
    oldest, newest = members[0], members[-1]
    if is_published and len(names) == 1:
        return oldest
    listed = tuple(dict.fromkeys(name for member in members for name in member.listed))
    return replace(
        oldest,
        number=newest.number,
        name=newest.name,
        note=newest.note,
        listed=listed,
        prerelease=True,
        is_any_listed=is_published,
    )


def release_of_era(names: Sequence[str], *, may_be_older: bool) -> Release:
    release = release_among(names, is_published=False)
    era = f"{names[-1]} or older" if may_be_older else in_words(names)
    note = (
        "The log does not show its vLLM release, and its traceback singles out none. The advice "
        f"is for a build from the time of {era}, inferred from the files and functions in it."
    )
    return replace(release, note=" ".join(filter(None, (note, release.note))))


def in_words(names: Sequence[str]) -> str:
    return " or ".join(names) if len(names) < 3 else f"{names[0]} to {names[-1]}"
