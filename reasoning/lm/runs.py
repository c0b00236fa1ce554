"""A run of the adder: its plan, the trainer that carries the plan out, and the checkpoint that it leaves."""

import json
import random
from dataclasses import asdict, dataclass
from typing import Any

import torch

from model import GPT, Config
from reasoning.errors import UserError
from reasoning.lm.batches import Example, Texts
from reasoning.lm.checkpoint import load_checkpoint
from reasoning.lm.device import pick_device
from reasoning.lm.initial import new_model
from reasoning.lm.recipes import Recipe, Start, with_steps
from reasoning.lm.tokenizer import Tokenizer
from reasoning.lm.trainer import Trainer
from reasoning.tasks.addition import Sum
from reasoning.tasks.dataset import Dataset
from reasoning.tasks.order import Emphasis, training_order
from reasoning.tasks.variants import END, VARIANTS, VOCABULARY, question, reply
from reasoning.workdir import Workdir, fingerprint

TOKENIZER = Tokenizer(VOCABULARY, END)


@dataclass(frozen=True)
class Plan:
    """All that decides what a run learns."""

    variant: str
    seed: int
    data: str  # the dataset's fingerprint
    examples: int  # how many of the training sums, from the first, may be drawn
    recipe: Recipe
    layers: int = Config.layers
    width: int = Config.width

    def to_json(self) -> dict[str, Any]:
        return json.loads(json.dumps(asdict(self)))

    @classmethod
    def from_json(cls, plan: dict[str, Any]) -> "Plan":
        recipe = plan["recipe"]
        recipe = recipe | {"betas": tuple(recipe["betas"]), "start": Start(**recipe["start"])}
        fields: dict[str, Any] = plan | {"recipe": Recipe(**recipe)}
        return cls(**fields)

    def training_set(self, dataset: Dataset) -> list[Sum]:
        return dataset.read("train", self.examples)

    def order(self, dataset: Dataset) -> list[Sum]:
        """Every sum that the run is fed, in order."""
        recipe = self.recipe
        emphasis = Emphasis(recipe.length_weight, recipe.balance, recipe.one_digit_weight)
        return training_order(self.training_set(dataset), recipe.steps * recipe.batch, self.seed, emphasis)

    def texts(self, sums: list[Sum], device: torch.device, misleading: float = 0.0) -> Texts:
        """The share `misleading` of them get the thinking of any of the sums, which is not learnt."""
        variant, rng = VARIANTS[self.variant], random.Random(f"{self.seed} misleading")
        honest = {problem: Example(question(problem), variant.response(problem)) for problem in set(sums)}
        examples, unlearnt = [honest[problem] for problem in sums], [0] * len(sums)
        for at, problem in enumerate(sums):
            if rng.random() < misleading:
                borrowed = variant.thought_for(rng.choice(sums))
                examples[at] = Example(question(problem), borrowed + reply(problem))
                unlearnt[at] = len(TOKENIZER.encode(borrowed))
        return Texts(examples, TOKENIZER, device, unlearnt)

    def initial_model(self) -> GPT:
        config = Config(len(TOKENIZER), layers=self.layers, width=self.width, dropout=self.recipe.dropout)
        return new_model(config, self.recipe.start, self.seed)

    def trainer(self, dataset: Dataset, device: torch.device, precision: str) -> Trainer:
        variant, model = VARIANTS[self.variant], self.initial_model().to(device)
        texts = self.texts(self.order(dataset), device, variant.misleading)
        if variant.relies_on_working:
            texts.displace(self.recipe.displaced, self.seed)
        torch.manual_seed(self.seed)  # for dropout
        return Trainer(model, self.recipe, texts, precision, answer_mark=TOKENIZER.tokens.index("<a>"))


def recipe_for(variant: str, recipe: Recipe, steps: int | None = None) -> Recipe:
    """The recipe with its length settled: as asked, or else what this variant needs."""
    usual = recipe.steps if VARIANTS[variant].relies_on_working else recipe.steps_without_working
    return with_steps(recipe, steps or usual)


class Run:
    """A finished run, opened to be measured or exported."""

    def __init__(self, workdir: Workdir, name: str, variant: str | None = None, device: str = "cpu") -> None:
        """If `variant` is given, the run must be of that variant."""
        self.workdir, self.name, self.path = workdir, name, workdir.checkpoint(name)
        if not self.path.exists():
            if workdir.unfinished(name).exists():
                raise UserError(f"run {name} has not finished; repeat its train_adder.py command to resume")
            flag = "--variant" if name in VARIANTS else "--run"
            raise UserError(f"there is no checkpoint {self.path}; run train_adder.py {flag} {name} first")

        checkpoint = load_checkpoint(self.path, pick_device(device))
        self.model, self.tokenizer, self.history = checkpoint.model, checkpoint.tokenizer, checkpoint.history
        if self.tokenizer.tokens != VOCABULARY:
            raise UserError(f"{self.path} has another vocabulary than the adder's; choose another --run")
        try:
            self.plan = Plan.from_json(checkpoint.plan)
            self.variant = VARIANTS[self.plan.variant]
        except (KeyError, TypeError) as error:
            raise UserError(
                f"{self.path} was made in a way this release lacks; upgrade tiny-adder"
            ) from error
        if variant not in (None, self.variant.name):
            raise UserError(f"run {name} is {self.variant.name}, not {variant}; leave out --variant")

    def dataset(self) -> Dataset:
        """The data that the run was trained on. On any other, held-out sums might not be held out."""
        dataset = Dataset(self.workdir.data)
        if dataset.fingerprint != self.plan.data:
            raise UserError(
                f"{dataset.folder} has been regenerated since run {self.name} was trained; repeat the "
                "earlier adder_data.py command, or train again with train_adder.py --overwrite"
            )
        return dataset

    def provenance(self) -> dict[str, str]:
        """The fields by which a result names what it measured."""
        return {
            "run": self.name,
            "variant": self.variant.name,
            "checkpoint": fingerprint(self.path),
            "data": self.plan.data,
        }
