"""Things that a model may do, which are counted while it is rewarded. A task can add its own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from reasoning.tasks.rewards import Rollout


@dataclass(frozen=True)
class Behaviour:
    measure: Callable[[Rollout], float | None]  # None: this reply does not count
    asked: Callable[[Any], Any] = lambda problem: problem  # the problem to ask in place of each


def works_truly(rollout: Rollout) -> bool:
    return rollout.response.thinking == rollout.variant.lead_in(rollout.problem) + str(
        rollout.problem.working
    )


OF_ANY_TASK = {
    "accuracy": Behaviour(lambda rollout: rollout.is_right),
    "length": Behaviour(lambda rollout: len(rollout.tokens)),
    "thinks": Behaviour(lambda rollout: bool(rollout.thinking)),
    "well_formed": Behaviour(lambda rollout: rollout.is_well_formed),
}


def observe(
    behaviours: Mapping[str, Behaviour], problems: Sequence[Any], ask: Callable[[list[Any]], list[Rollout]]
) -> dict[str, list[float]]:
    """For each behaviour, its measure of each reply that counts. No problem is asked twice."""
    asked = {name: [*map(each.asked, problems)] for name, each in behaviours.items()}
    distinct = list(dict.fromkeys(problem for each in asked.values() for problem in each))
    replies = dict(zip(distinct, ask(distinct), strict=True))
    return {
        name: [float(found) for one in asked[name] if (found := each.measure(replies[one])) is not None]
        for name, each in behaviours.items()
    }
