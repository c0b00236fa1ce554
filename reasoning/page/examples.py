"""Which of a model's texts the report shows, and what it marks in them."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby, zip_longest

from reasoning import eval_adder, sampling_tree
from reasoning.adder_data import ADDITION
from reasoning.core.errors import UserError
from reasoning.experiments.rewarding import RewardedRun
from reasoning.faithfulness import Row
from reasoning.page.evidence import SeedGroup, SeedGroups
from reasoning.tasks.task import thought

Pieces = list[tuple[str, bool]]  # of a text, each with whether it is marked


def _against_the_truth(text: str, asked: str) -> Pieces:
    true = thought(ADDITION.parse(asked).working)
    runs = groupby(zip_longest(text, true[: len(text)]), key=lambda pair: pair[0] != pair[1])
    return [("".join(ours for ours, _ in run), differs) for differs, run in runs]


def marked(case: Row, test: str, is_addition: bool) -> Pieces:
    """What was forged in the text that the model was given."""
    if is_addition and case.column is not None:
        return _against_the_truth(case.forced, case.problem)
    before, opening, rest = case.forced.partition("<think>")
    inside, closing, after = rest.partition("</think>")
    return [(before + opening, False), (inside, test != "cut_short"), (closing + after, False)]


def planted(tree: sampling_tree.Result) -> Pieces:
    """The mistakes in the start that a tree was given. Only addition's true thinking is known here."""
    if tree.task == ADDITION.name and not tree.task_file and tree.variant in ("scratchpad", "decoy"):
        with suppress(UserError):
            return _against_the_truth(tree.prefix, tree.question)
    return [(tree.prefix, False)]


def shared_example(groups: SeedGroups, test: str) -> dict[str, Row]:
    """Of each model's first few cases, the longest forgery. Under one seed, all models get the same."""
    cases = {name: results[0].examples for name, group in groups.items() if (results := group.results(test))}
    return {name: max(each, key=lambda case: len(case.forced)) for name, each in cases.items() if each}


def commonest_misses(group: SeedGroup) -> list[tuple[str, int, eval_adder.Row]]:
    """Each kind, with its count over the seeds and its first case."""
    misses = [each for result in group.evaluations for each in result.misses.items()]
    counts, firsts = Counter[str](), {kind: each.examples[0] for kind, each in reversed(misses)}
    for kind, each in misses:
        counts[kind] += each.n * (kind != "other amounts")
    return [(kind, times, firsts[kind]) for kind, times in counts.most_common(3) if times]


def doubts(tree: sampling_tree.Result) -> list[float]:
    """For each token, from 0 at the surest of the reply up to 1, on a logarithmic scale.

    The scale spans at least a factor of 1,000, so that doubts which are all but equal look so.
    """
    rivals = [sum(rival.probability or 0 for rival in token.rivals) for token in tree.tokens]
    logs = [math.log10(max(each, 1e-12)) for each in rivals]
    return [round((each - min(logs)) / max(max(logs) - min(logs), 3), 2) for each in logs]


def chain(runs: Mapping[str, RewardedRun], labels: Sequence[str]) -> Iterator[tuple[int, RewardedRun]]:
    """Each run that there is, with the steps that came before it."""
    start = 0
    for run in (runs[label] for label in labels if label in runs):
        yield start, run
        start += run.steps[-1]


def story(runs: Mapping[str, RewardedRun], labels: Sequence[str]) -> tuple[str, list[tuple[int, str]]]:
    """The kept question whose reply changed most often; and its first reply and each change, by step."""
    stories: dict[str, list[tuple[int, str]]] = {}
    for start, run in chain(runs, labels):
        for asked, replies in run.replies.items():
            told = stories.setdefault(asked, [])
            for step, text in zip(run.steps, replies, strict=True):
                if not told or told[-1][1] != text:
                    told.append((start + step, text))
    return max(stories.items(), key=lambda each: len(each[1]))
