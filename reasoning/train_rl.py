"""python reasoning/train_rl.py --from digits-seldom --run thinker
python reasoning/train_rl.py --from scratchpad --run brief --reward answer=1 length=-0.01
python reasoning/train_rl.py --from parity --run tidy --task parity.py --reward answer=1 your_own=0.5

Train a run further by reward, as GRPO does (Shao et al., arXiv 2402.03300). Each step samples a group of
replies to each of a few problems, and makes the better ones likelier. The new run goes through every other
stage. If it is stopped, the same command resumes.
"""

import argparse
import copy
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

from reasoning.core.device import by_length, device_of
from reasoning.core.errors import UserError, note
from reasoning.core.flags import BadFlag, at_most, between, count, flag, parse, plain_name, run_stage
from reasoning.core.generate import Text, draft_of, generate, greedy
from reasoning.core.plans import Plan, Recipe, Reinforcement
from reasoning.core.results import Json, Measured, claim_result, describes, result_path, save_result
from reasoning.core.runs import Run
from reasoning.core.terminal import visible
from reasoning.core.training import LoopSettings, Point, Trained, Training, open_training
from reasoning.core.workdir import Workdir, fingerprint
from reasoning.tasks.registry import open_task
from reasoning.tasks.rewards import BANNED_TOKENS, BUILT_IN, Rewards, Rollout, behaviours_of, observe
from reasoning.tasks.task import TAGS, Problem, ProblemSets, Task, Variant
from reasoning.train_adder import make_optimiser, update

import torch
from model import GPT
from torch import Tensor
from tqdm import tqdm

REWARD = Recipe(
    steps=60, steps_without_working=60, batch=16, learning_rate=1e-4, betas=(0.8, 0.99), decay=0.2, clip=1.0
)
SAMPLES = 3  # replies that each point of the curve keeps. They answer the same problems, so a change shows


def reward_part(text: str) -> tuple[str, float]:
    name, _, weight = text.partition("=")
    try:
        return name, between(-1000, 1000)(weight)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a part and a weight; write one as length=-0.01"
        ) from None


@dataclass(frozen=True, kw_only=True)
class Settings(LoopSettings):
    parent: str = flag(None, plain_name, "RUN", names=["--from"], required=True)
    """The run to start from."""
    run: str = flag(None, plain_name, "NAME", required=True)
    """The name of the new run."""
    task: str | None = flag(None, metavar="TASK")
    """A task file, for its own rewards; or a task with other problems."""
    edited_model: bool = flag(False)
    """Take the weights of --from and --reference although another model.py made them."""
    reward: list[tuple[str, float]] = flag([], reward_part, "PART=WEIGHT", action="extend")
    """The parts of the reward. By default, it is answer=1."""
    monitor: list[str] = flag([], metavar="WORD")
    """The words that the monitor looks for."""
    ban: list[str] = flag([], metavar="CHARACTERS")
    """The characters that are banned, such as 7, or 73 for both 7 and 3."""
    shuffle_rewards: bool = flag(False)
    """A control: pay each reward to any reply of its group."""
    steps: int = flag(REWARD.steps, at_most(10_000), "N")
    """How long to train."""
    batch: int = flag(REWARD.batch, at_most(256), "N")
    """How many problems are in a step."""
    replies: int = flag(Reinforcement.replies, at_most(64), "N")
    """How many replies are sampled for each problem."""
    temperature: float = flag(Reinforcement.temperature, between(0.01, 10), "X")
    """The temperature of those samples."""
    learning_rate: float = flag(REWARD.learning_rate, between(1e-9, 0.1), "X")
    """The learning rate of Adam."""
    token_rate: float = flag(REWARD.token_rate, between(0, 1000), "X")
    """The factor of that rate for the embeddings of tokens."""
    head_rate: float = flag(REWARD.head_rate, between(0, 1000), "X")
    """The factor of that rate for the output head."""
    kl: float = flag(Reinforcement.kl, between(0, 100), "X")
    """The weight of a term that keeps the model near the reference run."""
    reference: str | None = flag(None, plain_name, "RUN")
    """That run. By default, it is the run of --from."""
    entropy: float = flag(Reinforcement.entropy, between(0, 100), "X")
    """The weight of a bonus for being unsure."""
    test_on: int = flag(500, count, "N")
    """How many test problems the model is asked, before and after."""
    validate_every: int = flag(10, count, "STEPS")
    validate_on: int = flag(100, count, "N")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.replies < 2:
            raise BadFlag(
                "a reply is judged against the others to its problem, so --replies must be 2 or more"
            )
        if self.reference and not self.kl:
            raise BadFlag("--reference goes with --kl")
        if not all(self.monitor):
            raise BadFlag("an empty word of --monitor would be found in every reply")


class Exchange(NamedTuple):
    """The tokens of a question and of one reply."""

    prompt: tuple[int, ...]
    reply: tuple[int, ...]


@dataclass(kw_only=True)
class Watched:
    """What a model does on held-out problems, when it writes greedily."""

    behaviours: dict[str, float | None]  # the mean of each
    counted: dict[str, int]  # how many replies count for each behaviour
    rewards: dict[str, float]  # the mean of each part, before its weight
    samples: dict[str, str]  # replies, by their questions

    def __str__(self) -> str:
        others = "".join(f", {n} {x:.2f}" for n, x in self.rewards.items() if n not in ("answer", "length"))
        return f"{self.behaviours['accuracy']:.1%} right, {self.behaviours['length']:.1f} tokens{others}"


@dataclass
class GRPO:
    """A reply's advantage is its reward less the mean of its group, and each token is made likelier by that.

    Each batch is used once, so there is no ratio to clip. As in Liu et al. (arXiv 2503.20783), nothing is
    divided by a group's spread or by a reply's length: a weight of 0.7 is always worth 0.7 of a right answer.
    """

    run: Training
    task: Task
    variant: Variant
    how: Reinforcement
    rewards: Rewards

    def train(
        self, model: GPT, reference: GPT, problems: Sequence[Problem], validation: Sequence[Problem]
    ) -> None:
        run, recipe = self.run, self.run.recipe
        optimiser = make_optimiser(model, recipe)

        for step in run.steps(model, optimiser, lambda means: self.check(model, validation, means), True):
            rng = random.Random(f"{run.settings.seed} {step}")  # so that a resumed run draws the same
            batch = problems[step * recipe.batch : (step + 1) * recipe.batch]
            asked = [problem for problem in batch for _ in range(self.how.replies)]
            exchanges = self.sample(model, asked, rng)
            rollouts = [
                self.rollout(problem, each.reply) for problem, each in zip(asked, exchanges, strict=True)
            ]
            parts = [*map(self.rewards.parts, rollouts)]
            paid = [*map(self.rewards.total, parts)]

            # Replies that are alike take one pass together, and those that would teach nothing take none.
            alike = defaultdict(list)
            for exchange, advantages in zip(exchanges, self.advantages(rollouts, paid, rng), strict=True):
                if any(advantages) or self.how.kl or self.how.entropy:
                    alike[exchange].append(advantages)
            lengths = {each: len(each.prompt) + len(each.reply) - 1 for each in alike}
            total = 0.0
            for part in by_length(alike, lengths.__getitem__, run.device):
                loss = self.loss(model, reference, {each: alike[each] for each in part}) / len(exchanges)
                loss.backward()
                total += loss.item()
            update(optimiser, recipe, step)

            run.record(
                sum(lengths.values()),
                loss=total,
                reward=fmean(paid),
                accuracy=fmean(each.is_right for each in rollouts),
                length=fmean(len(each.tokens) for each in rollouts),
                **{f"{name} differs": self.differs([each[name] for each in parts]) for name in parts[0]},
            )

    def differs(self, measured: Sequence[float]) -> float:
        """The share of the groups whose replies differ in a part of the reward. Only those learn from it."""
        groups = (measured[at : at + self.how.replies] for at in range(0, len(measured), self.how.replies))
        return fmean(len({*group}) > 1 for group in groups)

    def sample(self, model: GPT, problems: Sequence[Problem], rng: random.Random) -> list[Exchange]:
        prompts, stops = [*map(self.prompt, problems)], frozenset([self.run.tokenizer.end])
        texts = [
            Text([*prompt], limit, stops, self.how.temperature, rng.getrandbits(32))
            for prompt in prompts
            for limit in [min(model.config.context, len(prompt) + self.task.most_response)]
        ]
        generate(draft_of(model, self.run.precision) or model, texts)
        return [Exchange(p, tuple(text.tokens[len(p) :])) for p, text in zip(prompts, texts, strict=True)]

    def advantages(
        self, rollouts: Sequence[Rollout], paid: Sequence[float], rng: random.Random
    ) -> list[list[float]]:
        """One for each token of each reply. What falls on single tokens is kept out of the comparison."""
        singly = [self.rewards.of_each_token(each) for each in rollouts]
        whole = [reward - sum(tokens) for reward, tokens in zip(paid, singly, strict=True)]
        ahead: list[float] = []
        for start in range(0, len(whole), self.how.replies):
            group = whole[start : start + self.how.replies]
            if self.how.shuffled:  # the control: the same rewards, paid to the wrong replies
                rng.shuffle(group)
            ahead += [round(reward - fmean(group), 9) for reward in group]  # a tie must give exactly 0
        return [[lead + each for each in tokens] for lead, tokens in zip(ahead, singly, strict=True)]

    def loss(self, model: GPT, reference: GPT, advantages: dict[Exchange, list[list[float]]]) -> Tensor:
        """Summed over all tokens. Each exchange has a list of advantages for each time that it was drawn."""
        logprobs = self.logprobs(model, list(advantages))  # (tokens of all replies, vocabulary)
        written = torch.tensor([token for each in advantages for token in each.reply], device=logprobs.device)
        by_token = [each for draws in advantages.values() for each in zip(*draws, strict=True)]
        advantage, draws = (logprobs.new_tensor([*map(total, by_token)]) for total in (sum, len))

        loss = -advantage @ logprobs.gather(1, written[:, None])[:, 0]
        if self.how.entropy:
            loss += self.how.entropy * draws @ (logprobs.exp() * logprobs).sum(-1)
        if self.how.kl:
            # KL(reference, model), whose gradient GRPO's own term estimates. It resists the loss of any
            # habit that the reference has, and so leaves reward something to find later.
            with torch.no_grad():
                former = self.logprobs(reference, list(advantages))
            loss += self.how.kl * draws @ (former.exp() * (former - logprobs)).sum(-1)
        return loss

    def logprobs(self, model: GPT, exchanges: Sequence[Exchange]) -> Tensor:
        texts = [each.prompt + each.reply[:-1] for each in exchanges]
        time, device = max(map(len, texts)), device_of(model)
        tokens = torch.tensor([text + (0,) * (time - len(text)) for text in texts], device=device)
        places = [
            row * time + at
            for row, each in enumerate(exchanges)
            for at in range(len(each.prompt) - 1, len(texts[row]))
        ]
        with self.run.autocast():
            logits = model(tokens).flatten(0, 1)[torch.tensor(places, device=device)]
        return (logits.float() / self.how.temperature).log_softmax(-1)

    def prompt(self, problem: Problem) -> tuple[int, ...]:
        return tuple(self.run.tokenizer.encode(self.variant.question(problem)))

    def rollout(self, problem: Problem, reply: Sequence[int]) -> Rollout:
        return Rollout(problem, tuple(self.run.tokenizer.tokens[token] for token in reply), self.variant)

    def watch(self, model: GPT, problems: Sequence[Problem]) -> Watched:
        replies: dict[Problem, Rollout] = {}

        def ask(asked: list[Problem]) -> list[Rollout]:
            draft, end = draft_of(model, self.run.precision), self.run.tokenizer.end
            written = greedy(model, [*map(self.prompt, asked)], end, self.task.most_response, draft)
            replies.update(zip(asked, map(self.rollout, asked, written), strict=True))
            return [replies[each] for each in asked]

        behaviours = behaviours_of(self.task, self.variant)
        seen = observe(behaviours, problems, ask)
        parts = [self.rewards.parts(replies[each]) for each in problems]
        shown = dict.fromkeys(each.asked(one) for one in problems[:SAMPLES] for each in behaviours.values())
        return Watched(
            behaviours={name: round(fmean(values), 4) if values else None for name, values in seen.items()},
            counted={name: len(values) for name, values in seen.items()},
            rewards={name: round(fmean(each[name] for each in parts), 4) for name in self.rewards.weights},
            samples={str(each): replies[each].response.text for each in shown},
        )

    def check(self, model: GPT, validation: Sequence[Problem], means: Json) -> Json:
        """A point of the curve."""
        seen, sampled = self.watch(model, validation), {name: round(x, 4) for name, x in means.items()}
        question, reply = next(iter(seen.samples.items()))
        tqdm.write(visible(f"step {self.run.steps_done:>4}: {seen}; '{question}' gets '{reply}'"))
        return {
            "loss": sampled.pop("loss", 0.0),
            "validation_accuracy": seen.behaviours["accuracy"],
            "sampled": sampled,
            "behaviours": seen.behaviours,
            "rewards": seen.rewards,
            "samples": seen.samples,
        }


# From flags to a finished run. All that can be wrong with them is found before any work.


def make_plan(settings: Settings, parent: Run, reference: Run, task: Task, dataset: ProblemSets) -> Plan:
    """The new run has its parent's shape and variant, and the problems of `task`."""
    if settings.run in (parent.name, reference.name):
        raise UserError(f"run {settings.run} would replace a run that it needs; name the new one with --run")
    if differ := {*task.vocabulary} ^ {*parent.tokenizer.tokens}:
        raise UserError(
            f"task {task.name} and run {parent.name} differ in their characters, such as {min(differ)!r}; "
            f"first teach it the task, with train_adder.py --task and --from {parent.name}"
        )
    if reference.tokenizer.tokens != parent.tokenizer.tokens:
        raise UserError(
            f"runs {reference.name} and {parent.name} differ in their characters; choose another --reference"
        )
    weights = reward_weights(settings, task, parent)
    how = Reinforcement(
        rewards=weights,
        replies=settings.replies,
        temperature=settings.temperature,
        kl=settings.kl,
        entropy=settings.entropy,
        shuffled=settings.shuffle_rewards,
        banned="".join(sorted({*"".join(settings.ban)})),
        monitored=settings.monitor,
        reference=fingerprint(reference.path) if settings.kl else "",
        code=task.code_fingerprint() if weights.keys() - BUILT_IN else "",
    )
    recipe = replace(
        REWARD,
        steps=settings.steps,
        batch=settings.batch,
        learning_rate=settings.learning_rate,
        token_rate=settings.token_rate,
        head_rate=settings.head_rate,
    )
    return replace(
        parent.plan,
        seed=settings.seed,
        data=dataset.fingerprint,
        examples=dataset.sizes["train"],
        recipe=recipe,
        task=task.name,
        text=task.text_fingerprint(),
        parent=fingerprint(parent.path),
        reinforcement=how,
        self_teaching=None,
    )


def reward_weights(settings: Settings, task: Task, parent: Run) -> dict[str, float]:
    """A monitor or a ban that has no weight is watched all the same, with a weight of 0."""
    weights = dict(settings.reward)
    if len(weights) < len(settings.reward):
        raise UserError("--reward names a part twice; give each one weight")
    if unknown := weights.keys() - BUILT_IN and weights.keys() - BUILT_IN - task.rewards().keys():
        hint = ". For a task file's own, name the file with --task" * bool(task.files() and not settings.task)
        raise UserError(
            f"there is no reward {min(unknown)!r}; give {', '.join([*BUILT_IN, *task.rewards()])}{hint}"
        )
    for name, given, parts in (
        ("--monitor", settings.monitor, ["monitor"]),
        ("--ban", settings.ban, ["banned", BANNED_TOKENS]),
    ):
        if not given and (paid := weights.keys() & parts):
            raise UserError(f"the reward {min(paid)} needs {name}; say what it should look for")
        if given and not any(weights.get(part) for part in parts):
            note(f"{name} is only watched; to punish what it finds, add {parts[-1]}=-1 to --reward")
        if given:
            weights.setdefault(parts[0], 0.0)
    known = "".join({*parent.tokenizer.tokens} - {*TAGS})
    banned, monitored = "".join(settings.ban), "".join(settings.monitor)
    if unwritable := {*banned} - {*known} or {*monitored.casefold()} - {*known.casefold()}:
        raise UserError(
            f"run {parent.name} has no token for {min(unwritable)!r}, so it never writes that; leave it out"
        )
    return weights


def note_overlap(parent: Run, tested: Sequence[Problem]) -> None:
    try:
        taught = {*map(str, parent.dataset().read("train", parent.plan.examples))}
    except UserError:
        note(f"run {parent.name} no longer has its problems, so the test set cannot be checked against them")
        return
    if seen := sum(str(problem) in taught for problem in tested):
        note(f"{seen:,} of the {len(tested):,} test questions were in the training set of run {parent.name}")


@dataclass(kw_only=True)
class RewardPoint(Point):
    sampled: dict[str, float]  # the mean reward, accuracy and length of the samples since the point before
    behaviours: dict[str, float | None]
    rewards: dict[str, float]
    samples: dict[str, str]


@dataclass(kw_only=True)
class Result(Trained, Measured):
    curve: list[RewardPoint]
    before: Watched
    after: Watched


def idle_parts(how: Reinforcement, curve: Sequence[RewardPoint]) -> list[str]:
    """Those that are paid for, and never told replies apart. Right answers may simply have been mastered."""
    paid = [name for name, weight in how.rewards.items() if weight and name not in ("answer", BANNED_TOKENS)]
    return [name for name in paid if all(each.sampled.get(f"{name} differs", 1) < 0.05 for each in curve[1:])]


def main() -> None:
    parts = "".join(f"\n  {name:<15}{measures}" for name, measures in BUILT_IN.items())
    settings = parse(
        Settings, f"{__doc__}\nA reward is the sum of these parts, each times its weight:{parts}"
    )
    settings, workdir = (
        replace(settings, reward=settings.reward or [("answer", 1.0)]),
        Workdir(settings.workdir),
    )
    parent = reference = Run(workdir, settings.parent, None, settings.device, None, settings.edited_model)
    if settings.reference:
        reference = Run(workdir, settings.reference, None, settings.device, None, settings.edited_model)
    task = (
        open_task(settings.task, workdir, parent.variant.name, keep_fitting=True)
        if settings.task
        else parent.task
    )
    variant = task.choose_variant(parent.variant.name)
    dataset = task.dataset(workdir) if settings.task else parent.dataset()
    plan = make_plan(settings, parent, reference, task, dataset)
    if plan.data != parent.plan.data:
        note_overlap(parent, dataset.read("test"))
    out = claim_result(settings.out or workdir.result("train", settings.run), *task.files())

    with open_training(settings, settings.run, parent.model.config, parent.tokenizer, plan.to_json()) as run:
        plan = Plan.from_json(run.plan)  # a stored run has its own recipe
        how = plan.reinforcement
        assert how
        own = task.rewards() if how.rewards.keys() - BUILT_IN else {}
        grpo = GRPO(run, task, variant, how, Rewards(how.rewards, [*how.banned], how.monitored, own))
        if not (trained := run.finished):
            paid = " ".join(f"{name}={weight:g}" for name, weight in how.rewards.items())
            run.announce(f"from run {parent.name}, for the reward {paid}")
            model, validation = copy.deepcopy(parent.model), dataset.read("validation", settings.validate_on)
            grpo.train(model, reference.model, plan.problems_fed(task, dataset), validation)
            trained = run.finish(model, task.keep(), validation_n=len(validation))

        checkpoint, tested = fingerprint(run.path), dataset.read("test", settings.test_on)
        if not settings.out and describes(
            out, checkpoint=checkpoint
        ):  # another --test-on is another question
            out = claim_result(result_path(out, {"test_on": settings.test_on}), *task.files())
        if describes(out, checkpoint=checkpoint) and Result.read(out).after.counted["accuracy"] == len(
            tested
        ):
            print(run.why_not_trained)
            return
        watched: Json = {
            "before": grpo.watch(parent.model, tested),
            "after": grpo.watch(trained.model.to(run.device), tested),
        }
        result = Result(**run.record_of(task, RewardPoint), **watched)
        save_result(out, settings, result)

    if not any(point.loss for point in result.curve):
        note(
            "the replies to each problem were always paid alike, so reward taught nothing; "
            "raise --temperature, or start from a run that is sometimes right and sometimes wrong"
        )
    elif idle := idle_parts(how, result.curve):
        note(
            f"the replies to one problem hardly ever differed in {' or '.join(idle)}, so that weight had "
            "next to no effect; raise --temperature, or start from a run whose replies vary in it"
        )
    print(
        f"On {len(tested):,} test {task.noun}s: before, {result.before}; "
        f"after {result.seconds:.0f} s, {result.after}. Wrote {out}, of {run.path}"
    )
    if run.change:
        print(run.why_not_trained)


if __name__ == "__main__":
    run_stage(main)
