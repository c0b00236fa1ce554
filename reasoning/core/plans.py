"""A plan is all that decides what a run learns. Each checkpoint carries its own, with its whole recipe.

Plans are compared only after defaults are filled in. So a field that is added here makes no stored run stale,
if its default does as before.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Self

from reasoning.adder_data import Emphasis
from reasoning.core.results import Json
from reasoning.tasks.task import Problem, ProblemSets, Task


@dataclass(frozen=True)
class Start:
    """The initial weights. Each number is the deviation of a normal draw, unless it says otherwise."""

    tokens: float = 0.02
    positions: float = 0.02
    qkv: float = 0.02
    feed_in: float = 0.02
    feed_in_bias: float = 0.0  # a constant; below zero, each hidden unit fires for few inputs
    outputs: float = 0.02  # of attention and feed-forward; at zero, a new layer changes nothing
    head: float = 0.02
    look_back: float = 0.0  # the attention score that head h of the first layer gives to h + 1 places back
    waves: float = 0.0  # the height of the sine waves that stand in a part of each position's embedding
    look_up: float = 0.0  # with waves: how sharply the second layer's heads look up the tokens just read


@dataclass(frozen=True)
class Recipe:
    """How to train: everything about a run other than the model's shape and its text."""

    steps: int
    steps_without_working: int  # for a variant that must add in its head, and so learns more slowly
    batch: int  # texts in a step
    learning_rate: float
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 0.0
    warm_up: float = 0.0  # the share of the steps in which the rate climbs from zero
    decay: float = 0.0  # the last share of the steps, in which it falls to zero
    clip: float | None = None  # the greatest norm of a gradient
    dropout: float = 0.0
    answer_weight: float = 1.0  # in the loss, of a token of the answer against one of the thinking
    length_weight: float = 1.0  # each further digit of an operand makes a sum this much likelier
    one_digit_weight: float = 1.0  # one-digit sums, which are few and short, are this much likelier
    balance: float = 0.0  # 0 draws each kind of sum as often as the data has it, and 1 all kinds alike
    displaced: float = 0.0  # the share of responses placed as if their question had a random length
    shallow_layers: int = 0  # only this many of the lowest layers are trained...
    shallow_share: float = 0.0  # ...for this share of the steps
    start: Start = Start()
    rests_first_feed: bool = False  # whether those steps also leave out the lowest feed-forward layer
    tail: float = 0.0  # a share of the steps after the decay, in which the rate sinks to zero...
    tail_rate: float = 0.0  # ...from this share of its height, at which the decay then ends
    attention_rate: float = 1.0  # times the learning rate, for the matrices of attention...
    feed_out_rate: float = 1.0  # ...for the second matrix of each feed-forward layer...
    embedding_rate: float = 1.0  # ...and for both embeddings
    token_rate: float = 1.0  # times that again, for the embeddings of tokens
    head_rate: float = 1.0  # times the learning rate, for the matrix of the output head
    muon: bool = False  # whether Muon, and not Adam, moves the matrices of the blocks
    warm_up_steps: int = 0  # in place of a share of the steps, for a run whose length is not known
    # If this is set, the steps are as many as mastering the task took, this run or the one that it follows.
    most_steps: int = 0
    repeat_weight: int = 1  # each repeated digit of its answer makes a sum this much likelier
    smoothing: float = 0.0  # label smoothing: the share of each target that is spread over all tokens
    temperature: float = 1.0  # the loss divides the logits by this, so that a smoothed model is still sure

    @property
    def emphasis(self) -> Emphasis:
        return Emphasis(self.length_weight, self.balance, self.one_digit_weight, self.repeat_weight)

    def to_json(self) -> Json:
        return json.loads(json.dumps(asdict(self)))

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        fields: Json = stored | {"betas": tuple(stored["betas"]), "start": Start(**stored["start"])}
        return cls(**fields)


@dataclass(frozen=True)
class Reinforcement:
    """What a run that learns from reward has besides its recipe, whose batch then counts problems."""

    rewards: dict[str, float]  # the weight of each part
    replies: int = 8  # to each problem
    temperature: float = 1.0
    kl: float = 0.0  # the weight of each token's divergence from the reference model
    entropy: float = 0.0  # the weight of a bonus for each token's entropy
    shuffled: bool = False  # the control: each group's rewards go to its replies at random
    banned: str = ""  # characters
    monitored: list[str] = field(default_factory=list)  # words
    reference: str = ""  # the fingerprint of the reference model's checkpoint, if there is a KL term
    code: str = ""  # the fingerprint of the task's file, if a part of the reward is the file's own


@dataclass(frozen=True)
class SelfTeaching:
    """What a run that learns from its own replies has besides its recipe, whose steps are of all rounds."""

    rounds: int = 14
    questions: int = 200  # in a round
    own_texts: int = 3  # in a step
    code: str = ""  # the fingerprint of the task's file, which draws the questions


# These may be left out.
_OPTIONAL: Json = {"task": "addition", "text": "", "parent": "", "reinforcement": None, "self_teaching": None}
_DECOY_DISPLACED = "decoy_displaced"  # without this mark, a stored decoy of addition was never displaced


@dataclass(frozen=True, kw_only=True)
class Plan:
    variant: str
    seed: int
    data: str  # the fingerprint of the task's sets
    examples: int  # how many of the training problems, from the first, may be drawn
    recipe: Recipe
    layers: int
    width: int
    task: str = "addition"
    text: str = ""  # the fingerprint of the variant's texts, if a task file's own code wrote them
    parent: str = ""  # the fingerprint of the checkpoint that it starts from, if any
    reinforcement: Reinforcement | None = None  # if it learns from reward, and not from texts
    self_teaching: SelfTeaching | None = None  # if it learns from its own replies too

    def problems_fed(self, task: Task, dataset: ProblemSets) -> Sequence[Problem]:
        """All of them, in order."""
        recipe = self.recipe
        drawn = max(recipe.steps, recipe.most_steps) * recipe.batch  # so the order is that of any length
        order = task.order(dataset.read("train", self.examples), drawn, self.seed, recipe.emphasis)
        return order[: recipe.steps * recipe.batch]

    def to_json(self) -> Json:
        plan = json.loads(json.dumps(asdict(self)))
        if _is_addition_decoy(plan) and self.recipe.displaced:
            plan[_DECOY_DISPLACED] = True
        return {name: value for name, value in plan.items() if (name, value) not in _OPTIONAL.items()}

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        plan = filled(stored)
        recipe, how = Recipe.from_json(plan.pop("recipe")), plan.pop("reinforcement")
        plan["self_teaching"] = plan["self_teaching"] and SelfTeaching(**plan["self_teaching"])
        return cls(**plan, recipe=recipe, reinforcement=how and Reinforcement(**how))


def filled(plan: Json) -> Json:
    plan = _OPTIONAL | plan
    is_displaced = plan.pop(_DECOY_DISPLACED, False)
    if "recipe" in plan:
        defaults = Recipe(steps=0, steps_without_working=0, batch=0, learning_rate=0).to_json()
        start = defaults["start"] | plan["recipe"].get("start", {})
        plan["recipe"] = defaults | plan["recipe"] | {"start": start}
        if _is_addition_decoy(plan) and not is_displaced:
            plan["recipe"]["displaced"] = 0.0
    return plan


def _is_addition_decoy(plan: Json) -> bool:
    return (plan["task"], plan.get("variant")) == ("addition", "decoy")


def differences(one: Json, other: Json) -> list[str]:
    one, other = filled(one), filled(other)
    return [key for key in one | other if one.get(key) != other.get(key)]


def with_steps(plan: Json, steps: int) -> Json:
    return plan | {"recipe": plan["recipe"] | {"steps": steps}}


def setting(plan: Json, *apart_from: str, given_batch: int | None = None) -> str:
    """Equal for runs that were trained alike but for these fields, such as "variant", "seed" or "steps".

    A variant brings its own text, and a batch of as many tokens as the others', unless --batch gave one.
    """
    plan = filled(plan)
    if "variant" in apart_from:
        plan |= {"text": None, "recipe": plan.get("recipe", {}) | {"batch": given_batch}}
    recipe = plan.get("recipe", {})
    # Runs that stop at mastery have another length for each seed.
    if "steps" in apart_from or ("seed" in apart_from and recipe.get("most_steps")):
        plan["recipe"] = recipe | {"steps": None}
    return json.dumps(plan | dict.fromkeys(apart_from), sort_keys=True)


def has_equal_tokens(one: int, other: int) -> bool:
    """Steps are whole, and texts differ in length, so two runs are never fed exactly as many."""
    return math.isclose(one, other, rel_tol=0.05)
