"""What the benchmarks share: flags, sums, a clock, a training that they can watch, and their JSON."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from reasoning.adder_data import ADDITION, MOST_RESPONSE, VOCABULARY, Dataset, Sum, operands
from reasoning.core.device import PRECISIONS, pick_device
from reasoning.core.flags import CommonSettings, flag
from reasoning.core.growth import parts_that_can_rest, resting
from reasoning.core.initial_weights import new_model
from reasoning.core.plans import Plan, Recipe
from reasoning.core.results import Json, Record, claim_result, prefixed, save_result
from reasoning.core.tokenizer import Tokenizer
from reasoning.core.training import LoopSettings, Training
from reasoning.core.workdir import Workdir
from reasoning.eval_adder import attempt
from reasoning.served.local import LocalModel
from reasoning.tasks.task import END
from reasoning.train_adder import lessons_for, train

import torch
from model import GPT, Config

TOKENIZER = Tokenizer(VOCABULARY, END)
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class BenchmarkSettings(CommonSettings):
    device: str = flag("auto", metavar="DEVICE")
    """Where the model runs: cpu, cuda, cuda:N or mps. By default, it is the best that there is."""
    precision: str = flag("auto", choices=PRECISIONS)
    """The number format. By default, it is the one that is faster on the device."""

    def claim(self, name: str) -> Path:
        usual = Workdir(self.workdir).result(f"bench_{name}", pick_device(self.device).type)
        return claim_result(self.out or usual)


@dataclass(kw_only=True)
class Findings(Record):
    found: Json = prefixed("")


def save(out: Path, settings: CommonSettings, **found: object) -> None:
    save_result(out, settings, Findings(found=found))


def uniform_sums(count: int, seed: int) -> list[Sum]:
    """Distinct sums of two three-digit numbers, each as likely as any other."""
    numbers = operands(3)
    places = random.Random(seed).sample(range(len(numbers) ** 2), count)
    return [Sum(numbers[place // len(numbers)], numbers[place % len(numbers)]) for place in places]


def now(device: torch.device) -> float:
    """The time at which the device has done all that it was given."""
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return time.perf_counter()


def timed(work: Callable[[], T], device: torch.device) -> tuple[T, float]:
    began = now(device)
    return work(), now(device) - began


class TimedTraining(Training):
    """The loop of train_adder.py, with no validation and no saving. Its clock stands while it is watched."""

    def __init__(
        self, settings: BenchmarkSettings, recipe: Recipe, seed: int, variant: str = "scratchpad"
    ) -> None:
        self.dataset, shape = Dataset(Workdir(settings.workdir).data), Config(len(TOKENIZER))
        self.whole_plan = Plan(
            variant=variant,
            seed=seed,
            data=self.dataset.fingerprint,
            examples=self.dataset.sizes["train"],
            recipe=recipe,
            layers=shape.layers,
            width=shape.width,
        )
        loop = LoopSettings(seed=seed, device=settings.device, precision=settings.precision)
        super().__init__(loop, "benchmark", shape, TOKENIZER, self.whole_plan.to_json())

    def go(self, watch: Callable[[], object] = bool, every: int = 25) -> None:
        """`watch` is called after `every` so many steps, and stops the training by returning True."""
        self._watch, self._every, self._began = watch, every, now(self.device)
        self.model = new_model(self.config, self.recipe.start, self.whole_plan.seed)
        self.lessons = lessons_for(self.whole_plan, ADDITION, self.dataset)
        train(self.model, self.lessons, [], self)

    def steps(self, *_: Any, **__: Any) -> Iterator[int]:
        total = self.recipe.steps
        for step in range(total):
            yield step
            self.steps_done += 1
            if self.steps_done % self._every == 0 or self.steps_done == total:
                self.seconds += now(self.device) - self._began
                if self._watch():
                    return
                self._began = now(self.device)

    @cached_property
    def stand_ins(self) -> dict[str, torch.nn.Module]:
        return parts_that_can_rest(self.model, self.recipe)

    def misses(self, sums: Sequence[Sum], enough: int | None = None) -> list[Sum]:
        """The sums that the model now gets wrong. The search may stop once it has found `enough`."""
        recipe, found = self.recipe, list[Sum]()
        has_grown = self.steps_done > int(recipe.shallow_share * recipe.steps)
        with resting(self.model.eval(), {} if has_grown else self.stand_ins):
            writer, variant = as_server(self.model), ADDITION.variants[self.whole_plan.variant]
            start, size = 0, enough or len(sums)
            while start < len(sums) and (enough is None or len(found) < enough):
                attempts = attempt(writer, sums[start : start + size], None, variant)
                found += [each.problem for each in attempts if not each.correct]
                start, size = start + size, 2 * size
        self.model.train()
        return found


def as_server(model: GPT) -> LocalModel:
    return LocalModel(model, TOKENIZER, most=MOST_RESPONSE)
