"""What an experiment is made of. experiment.py turns one into commands, and runs them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from reasoning.core.flags import DEFAULT_SEED
from reasoning.experiments.runner import Job
from reasoning.experiments.stages import TrainingSettings, evaluate
from reasoning.page.sections import Section
from reasoning.tasks.registry import usual_run_name

Measurement = Callable[[TrainingSettings, str, int], Job]  # of the run that has this name and this seed


@dataclass(frozen=True)
class Condition:
    """One model of an experiment, which is trained once for each seed."""

    variant: str
    examples: int | None = None  # None: the whole training set
    recipe: str | None = None  # None: the experiment's
    task: str = ""  # empty: the experiment's

    def run_name(self, task: str, seed: int) -> str:
        name = usual_run_name(task, self.variant)
        if self.examples:
            name = f"{usual_run_name(task, None)}-{self.variant}-{self.examples}"
        return seeded(f"{name}-{self.recipe}" if self.recipe else name, seed)


@dataclass(frozen=True, kw_only=True)
class Experiment:
    task: str
    conditions: tuple[Condition, ...]  # the slowest first, so that jobs side by side end at about one time
    recipe: str | None = None  # None: the task's
    validate_every: int = 250
    measurements: tuple[Measurement, ...] = (evaluate,)  # of each run
    forgery: Measurement | None = None  # of each run whose thinking shows its steps
    # If each run goes on to teach itself: the part of its name that the new run lacks. Only that is measured.
    start_mark: str = ""
    is_compared: bool = False  # whether its variants get paired tests
    is_served: bool = False  # whether its first run goes into Ollama
    section: Section | None = None  # None: its task gets the page's default section

    @property
    def variants(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(condition.variant for condition in self.conditions))

    @property
    def examples(self) -> tuple[int | None, ...]:
        return tuple(dict.fromkeys(condition.examples for condition in self.conditions))


def grid(variants: Sequence[str], examples: Sequence[int | None] = (None,)) -> tuple[Condition, ...]:
    return tuple(dict.fromkeys(Condition(variant, size) for variant in variants for size in examples))


def seeded(run: str, seed: int) -> str:
    """Any seed but the default is a part of a run's name."""
    return run if seed == DEFAULT_SEED else f"{run}-{seed}"
