"""Scores laid out for a figure and its table: by line, then by place along the axis, then by seed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from reasoning.page.evidence import RunResults, SeedGroup, SeedGroups, groups_of, went
from reasoning.page.phrases import Counted
from reasoning.page.plain_names import SUMS

Series = dict[str, dict[str, list[Any]]]
TEST = "test"  # the name of the main test set


def _series(groups: SeedGroups, scores: Callable[[RunResults], Mapping[str, Counted]]) -> Series:
    series: Series = {}
    for name, group in groups.items():
        for run in group.runs:
            for place, score in scores(run).items():
                series.setdefault(name, {}).setdefault(place, []).append(score)
    return series


def places(series: Mapping[str, Mapping[str, Sequence[object]]]) -> list[str]:
    """Numbers go in order of size, and words as they come."""
    found = [*dict.fromkeys(place for line in series.values() for place in line)]
    return sorted(found, key=int) if all(place.isdecimal() for place in found) else found


def by_set(groups: SeedGroups, further_only: bool = False) -> Series:
    return _series(groups, lambda run: run.sets if further_only else {TEST: run.total, **run.sets})


def by_group(groups: SeedGroups) -> dict[tuple[str, str], Series]:
    """For each test set and each of the task's groups, such as the carries."""

    def tables(run: RunResults) -> dict[tuple[str, str], Mapping[str, Counted]]:
        sets = {TEST: run.evaluation, **run.sets}
        return {(name, by): table for name, each in sets.items() if each for by, table in each.by.items()}

    keys = dict.fromkeys(key for group in groups.values() for run in group.runs for key in tables(run))
    return {key: _series(groups, lambda run, key=key: tables(run).get(key, {})) for key in keys}  # type: ignore[misc]


def by_examples(*groups: SeedGroups) -> Series:
    series: Series = {}
    for name in groups[0]:
        for run in (run for each in groups if name in each for run in each[name].runs):
            series.setdefault(name, {}).setdefault(str(run.examples or "all"), []).append(run.total)
    return series


def by_length(group: SeedGroup) -> Series:
    """Of the further test sets that are named for a kind of sum and a length, as "chain 6" is."""
    series: Series = {}
    for name, scores in by_set({"": group}, further_only=True).get("", {}).items():
        kind, _, digits = name.rpartition(" ")
        if kind and digits.isdecimal():
            series.setdefault(SUMS.get(kind, kind), {})[digits] = scores
    return series


def by_steps_kept(groups: SeedGroups) -> Series:
    """How often the answer is right after each cut, in the problems with the most steps."""

    def cuts(run: RunResults) -> dict[str, Counted]:
        tallies = groups_of(run.tests["cut_short"]) if "cut_short" in run.tests else {}
        most = max((name.rpartition(" ")[2] for name in tallies), key=lambda n: (len(n), n), default="")
        kept = {name.partition(" ")[0]: each for name, each in tallies.items() if name.endswith(f" {most}")}
        return {name: went(each, "follows_truth") for name, each in kept.items()}

    return _series(groups, cuts)
