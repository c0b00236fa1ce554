"""python reasoning/train_adder.py --variant scratchpad
python reasoning/train_adder.py --task multiply --variant direct
python reasoning/train_adder.py --task examples/parity.py      your own task: a .py, .jsonl or .csv file

Teach a model a task, from one way of writing it. If it is stopped, the same command resumes.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import ceil, inf, log
from statistics import fmean
from typing import NamedTuple

from reasoning.core.device import by_length
from reasoning.core.errors import UserError, note
from reasoning.core.flags import (
    BadFlag,
    at_most,
    between,
    count,
    flag,
    layer_width,
    parse,
    plain_name,
    run_stage,
)
from reasoning.core.generate import greedy
from reasoning.core.gpt2 import most_tokens
from reasoning.core.growth import parts_that_can_rest, resting
from reasoning.core.initial_weights import inherit, new_model
from reasoning.core.plans import Plan, Recipe, Start, with_steps
from reasoning.core.results import Json, Measured, claim_result, describes, save_result
from reasoning.core.runs import Run
from reasoning.core.tokenizer import Tokenizer
from reasoning.core.training import LoopSettings, Point, Trained, Training, open_training
from reasoning.core.workdir import Workdir, fingerprint
from reasoning.tasks.registry import DEFAULT_TASK, TASKS, open_task, usual_run_name
from reasoning.tasks.task import (
    END,
    Problem,
    ProblemSets,
    Response,
    Spans,
    Task,
    Variant,
    count_tokens,
    text_of,
)

import numpy as np
import torch
from model import GPT, Config
from torch import Tensor
from torch.nn import functional as F

# The recipes. core/plans.py explains each field, and docs/training.md what it is worth.

FAST = Recipe(
    steps=3400,
    steps_without_working=5000,
    batch=4,
    learning_rate=7e-4,
    betas=(0.85, 0.98),
    warm_up=0.05,
    decay=0.95,
    clip=1.0,
    answer_weight=3.0,
    length_weight=2.0,
    one_digit_weight=4.0,
    balance=0.5,
    displaced=0.5,
    shallow_layers=2,
    shallow_share=0.95,
    start=Start(
        tokens=0.25, positions=0.2, feed_in=0.1, feed_in_bias=-2.5, outputs=0.0, head=0.03, look_back=4.0
    ),
)
# So low a clip gives nearly every gradient one length. A sum that the model all but knows then still teaches
# it, and the rare sum that it gets wrong does not swamp Adam's memory of how large gradients are.
FASTER = replace(
    FAST, steps=3200, learning_rate=1.2e-3, warm_up=0.03, decay=0.45, tail=0.52, tail_rate=0.12, clip=0.003,
    shallow_share=0.98, rests_first_feed=True, attention_rate=0.25, feed_out_rate=2.0, embedding_rate=3.0,
)  # fmt: skip
# For the last few wrong sums of the million. With smoothed labels, a token that the model has right still has
# a gradient, which wears away whatever else its logits depend on. It is only for texts with one right reply.
SMOOTH = replace(FASTER, steps=3800, clip=1.0, smoothing=0.1, temperature=3.0, repeat_weight=3)
# To add in its head, a model needs calmer steps, more of them, and a third layer.
PATIENT = replace(FAST, steps=5000, batch=12, learning_rate=2.5e-4, shallow_layers=3, shallow_share=0.97)
# For a task that nobody has tuned for. It goes on until the task is mastered: see `decide_the_end`.
GENERAL = Recipe(
    steps=10_000, steps_without_working=10_000, most_steps=10_000, batch=24, learning_rate=1.5e-3, muon=True,
    betas=(0.9, 0.98), warm_up_steps=100, decay=0.3, clip=1.0, answer_weight=3.0,
    start=replace(FAST.start, look_back=6.0, waves=0.6, look_up=0.7),
)  # fmt: skip

RECIPES = {
    "smooth": SMOOTH,
    "faster": FASTER,
    "varied": replace(FASTER, clip=1.0),  # a low clip would make a rare kind of reply rarer still
    "fast": FAST,
    "patient": PATIENT,
    "steady": replace(PATIENT, steps=4000, steps_without_working=4000),
    # For texts of a hundred tokens and more. Its task sets the steps and the batch.
    "waves": replace(FAST, start=replace(FAST.start, look_back=6.0, waves=0.6)),
    "general": GENERAL,
    # That, for a task that sets its own steps and batch, and in whose texts hardly a token may be wrong.
    "muon": replace(GENERAL, most_steps=0, learning_rate=3e-3, decay=0.7),
    # Untried. A GPU takes a large batch in the time of a small one, and gains little by leaving layers out.
    "gpu": replace(
        FAST, steps=1000, steps_without_working=3000, batch=128, learning_rate=5e-4, shallow_share=0.0
    ),
    "classic": Recipe(
        steps=5000, steps_without_working=5000, batch=64, learning_rate=3e-4, weight_decay=0.01, dropout=0.2
    ),
}

MOST_DRAWS = 20_000_000  # steps times batch; the order of the problems is held in memory
LEARNT = 0.9  # of the validation problems. Below this, a note says that the task is not learnt

# An open-ended run is checked every so many steps, on up to so many validation problems.
CHECK_EVERY, CHECK_ON = 100, 256
MASTERED = 0.97  # of them must be right in every token
PATIENCE = 2500  # steps in which neither their loss falls by 5%, nor their share right rises by 5 points
ENDINGS = {
    "mastered": "it had mastered the validation problems",
    "stalled": f"it had not improved for {PATIENCE:,} steps",
    "cap": "that is the cap",
}


@dataclass(frozen=True, kw_only=True)
class Settings(LoopSettings):
    task: str = flag(DEFAULT_TASK, metavar="TASK")
    """What to learn: a .py, .jsonl or .csv file, or a built-in task."""
    variant: str | None = flag(None, plain_name, "NAME")
    """The form of reply: scratchpad, direct, filler, decoy, or the task's own. By default, its first."""
    run: str | None = flag(None, plain_name, "NAME")
    """The name of the new run. By default, it comes from the task and the variant."""
    recipe: str | None = flag(None, choices=RECIPES)
    """How to train. By default, a task names its own. Addition takes smooth for the scratchpad, and patient
    for the variants that must add in their heads."""
    steps: int | None = flag(None, count, "N")
    """How long to train. By default a task file trains until it is mastered or stops improving, for at most
    10,000 steps, and a built-in task has its own number."""
    steps_of: str | None = flag(None, plain_name, "RUN")
    """Train for as many steps as that run did, and by default with its recipe and shape."""
    batch: int | None = flag(None, at_most(4096), "N")
    """How many texts are in a step, in place of the recipe's or the task's number."""
    learning_rate: float | None = flag(None, between(1e-9, 1), "X")
    """The highest learning rate, in place of the recipe's."""
    examples: int | None = flag(None, count, "N")
    """Keep only the first N training problems."""
    layers: int | None = flag(None, at_most(12), "N")
    """The model's depth. By default it is 6, and for a task file 3."""
    width: int | None = flag(None, layer_width, "N")
    """The model's width. By default it is 384, and for a task file 96, or as much as its vocabulary needs."""
    parent: str | None = flag(None, plain_name, "RUN", names=["--from"])
    """Start from the weights and the shape of that run."""
    edited_model: bool = flag(False)
    """With --from: take those weights although another model.py made them."""
    keep_fitting: bool = flag(False)
    """Leave out the problems of a task file that are too long for the model's context."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.steps and self.steps_of:
            raise BadFlag("give either --steps or --steps-of, and not both")


# Batch, forward, loss, backward, step


class Batch(NamedTuple):
    """Each tensor is (texts, time). At each place the model reads a token, and its target is the next one."""

    tokens: Tensor
    positions: Tensor
    targets: Tensor
    weights: Tensor  # of each target in the loss; 0 for the question, and for the padding at the end
    fed: int  # tokens, without padding


def make_batch(lessons: Sequence[Spans], tokenizer: Tokenizer, device: torch.device) -> Batch:
    encoded = [[tokenizer.encode(span.text) for span in lesson] for lesson in lessons]
    lengths = [sum(map(len, spans)) for spans in encoded]
    tokens, positions = np.zeros((2, len(lessons), max(lengths)), np.int64)
    weights = np.zeros(tokens.shape, np.float32)
    for row, lesson in enumerate(lessons):
        start = skipped = 0
        for span, its_tokens in zip(lesson, encoded[row], strict=True):
            end, skipped = start + len(its_tokens), skipped + span.gap
            tokens[row, start:end], weights[row, start:end] = its_tokens, span.weight
            positions[row, start:end] = range(start + skipped, end + skipped)
            start = end
        positions[row, start - 1] = 0  # the last token is only a target
    ids, places, shares = (torch.from_numpy(each).to(device) for each in (tokens, positions, weights))
    return Batch(ids[:, :-1], places[:, :-1], ids[:, 1:], shares[:, 1:], fed=sum(lengths) - len(lengths))


def make_batches(lessons: Sequence[Spans], run: Training) -> list[Batch]:
    """Usually one. Where the lengths differ much, the short texts go apart from the long, to save padding."""
    groups = by_length(lessons, lambda lesson: count_tokens(text_of(lesson)), run.device)
    return [make_batch(group, run.tokenizer, run.device) for group in groups]


def train(model: GPT, lessons: Sequence[Spans], validation: Sequence[Spans], run: Training) -> None:
    recipe = run.recipe
    stand_ins, shallow_steps = parts_that_can_rest(model, recipe), int(recipe.shallow_share * recipe.steps)
    optimiser = make_optimiser(model.to(run.device).train(), recipe)

    def check(means: Json) -> Json:
        with resting(model, stand_ins if run.steps_done <= shallow_steps else {}):
            return means | validate(model, validation[: run.settings.validate_on], run)

    for step in run.steps(model, optimiser, check):
        with resting(model, stand_ins if step < shallow_steps else {}):
            learn_from(model, lessons[step * recipe.batch : (step + 1) * recipe.batch], run)
        update(optimiser, recipe, step)
        if run.is_open_ended and (step + 1) % CHECK_EVERY == 0 and "ended" not in run.memory:
            decide_the_end(run, step + 1, len(validation), **validate(model, validation[:CHECK_ON], run))
            recipe = run.recipe


def learn_from(model: GPT, lessons: Sequence[Spans], run: Training) -> None:
    """Give each weight the gradient of these lessons' mean loss."""
    batches, recipe = make_batches(lessons, run), run.recipe
    scored = sum(batch.weights.count_nonzero() for batch in batches)
    for batch in batches:
        with run.autocast():
            logits = model(batch.tokens, positions=batch.positions)  # (texts, time, vocabulary)
        softened, targets = logits.float().flatten(0, 1) / recipe.temperature, batch.targets.flatten()
        losses = F.cross_entropy(softened, targets, reduction="none", label_smoothing=recipe.smoothing)
        loss = (losses * batch.weights.flatten()).sum() / scored
        loss.backward()
        floor = least_loss(recipe.smoothing, logits.size(-1)) * batch.weights.sum() / scored
        run.record(batch.fed, loss=loss.detach() - floor)


def least_loss(smoothing: float, tokens: int) -> float:
    """The entropy of a smoothed target. It is taken off the recorded loss, which can then fall to zero."""
    other = smoothing / tokens
    right = 1 - smoothing + other
    return -right * log(right) - (tokens - 1) * other * log(other) if smoothing else 0.0


def decide_the_end(
    run: Training, done: int, problems: int, validation_loss: float, validation_accuracy: float
) -> None:
    """The learning rate stays level until this has decided, and then falls to zero in a last few steps.

    So the run is the very one that it would have been if its length had been known from the start.
    """
    best, recipe = run.memory, run.recipe
    if validation_loss < 0.95 * best.get("loss", inf):
        best |= {"loss": validation_loss, "step": done}
    if validation_accuracy >= best.get("accuracy", 0) + 0.05:
        best |= {"accuracy": validation_accuracy, "step": done}
    steps = min(recipe.most_steps, ceil(done / (1 - recipe.decay)))
    best["in_a_row"] = best.get("in_a_row", 0) + 1 if validation_accuracy >= MASTERED else 0
    if best["in_a_row"] >= min(5, 100 / problems):  # a few problems could all be right once by luck
        best["ended"] = "mastered"
    elif done - best.get("step", 0) >= PATIENCE:
        best["ended"] = "stalled"
    elif done + CHECK_EVERY > (1 - recipe.decay) * recipe.most_steps:
        best["ended"] = "cap"
    if "ended" in best:
        run.plan = with_steps(run.plan, recipe.most_steps if best["ended"] == "cap" else steps)


def make_optimiser(model: GPT, recipe: Recipe) -> torch.optim.AdamW:
    """Each group of weights has a `factor` for the learning rate."""
    factors = {
        ("qkv.weight", "attention_out.weight"): recipe.attention_rate,
        ("feed_out.weight",): recipe.feed_out_rate,
        ("token_embedding.weight",): recipe.embedding_rate * recipe.token_rate,
        ("position_embedding.weight",): recipe.embedding_rate,
        ("head.weight",): recipe.head_rate,
    }
    by_factor = defaultdict(list)
    for name, weights in model.named_parameters():
        factor = next((factors[each] for each in factors if name.endswith(each)), 1.0)
        by_factor[factor, recipe.muon and name.startswith("blocks.") and weights.ndim == 2].append(weights)
    groups = [{"params": own, "factor": factor, "muon": muon} for (factor, muon), own in by_factor.items()]
    return torch.optim.AdamW(groups, betas=recipe.betas, weight_decay=recipe.weight_decay, fused=True)


def update(optimiser: torch.optim.AdamW, recipe: Recipe, step: int) -> None:
    for group in optimiser.param_groups:
        group["lr"] = learning_rate(recipe, step) * group["factor"]
    weights = [each for group in optimiser.param_groups for each in group["params"]]
    gradients = [each.grad.flatten() for each in weights if each.grad is not None]
    too_long: Tensor | float = 1.0
    if recipe.clip and gradients:
        norm = torch.stack([each @ each for each in gradients]).sum().sqrt()
        # A fused optimiser divides by this as it reads the gradients, which saves a pass over them.
        optimiser.grad_scale = too_long = (norm / recipe.clip).clamp(min=1)  # type: ignore[attr-defined]
    for group in (each for each in optimiser.param_groups if each["muon"]):
        for matrix in (each for each in group["params"] if each.grad is not None):
            muon_step(matrix, matrix.grad / too_long, optimiser.state[matrix], group["lr"])
            matrix.grad = None  # so that Adam leaves it alone
    optimiser.step()
    optimiser.zero_grad()


@torch.no_grad()
def muon_step(matrix: Tensor, gradient: Tensor, state: dict[str, Tensor], rate: float) -> None:
    """Move the matrix equally far in each direction of its gradient, however weak (Jordan et al., 2024).

    A look-up needs two layers to change together, and its gradient starts so weak that Adam waits long for
    it. torch's own Muon works in bfloat16, which most CPUs only emulate.
    """
    if not state:  # the optimiser saves and restores it, and expects a step in each
        state |= {"step": torch.zeros(()), "momentum": torch.zeros_like(matrix)}
    ahead = gradient + 0.9 * state["momentum"].mul_(0.9).add_(gradient)
    is_tall = matrix.size(0) > matrix.size(1)
    x = (ahead.T if is_tall else ahead) / (ahead.norm() + 1e-9)
    for _ in range(5):  # Newton and Schulz's iteration brings each singular value near 1
        square = x @ x.T
        x = 3.4445 * x + (2.0315 * square @ square - 4.775 * square) @ x
    # At this size, a step is about as large as one of Adam's, and the two can share a learning rate.
    matrix.sub_(x.T if is_tall else x, alpha=rate * 0.2 * max(matrix.shape) ** 0.5)


def learning_rate(recipe: Recipe, step: int) -> float:
    """It rises, stays level, falls, and may have a low tail."""
    rising = (step + 1) / (recipe.warm_up_steps or recipe.warm_up * recipe.steps or 1)
    until_tail = (1 - recipe.tail) * recipe.steps - step
    if until_tail < 0 and recipe.tail:
        falling = recipe.tail_rate * (recipe.steps - step) / (recipe.tail * recipe.steps)
    elif recipe.decay:
        falling = recipe.tail_rate + (1 - recipe.tail_rate) * until_tail / (recipe.decay * recipe.steps)
    else:
        falling = 1.0
    return recipe.learning_rate * min(rising, 1.0, falling)


@torch.no_grad()
def validate(model: GPT, lessons: Sequence[Spans], run: Training) -> Json:
    """The mean loss, and the share of texts in which every token is the model's first choice.

    Those are exactly the texts that greedy decoding would write, found without decoding.
    """
    model.eval()
    loss, scored, right = 0.0, 0, 0
    for batch in make_batches(lessons, run):
        logits, counts = model(batch.tokens, positions=batch.positions), batch.weights != 0
        loss += F.cross_entropy(logits[counts], batch.targets[counts], reduction="sum").item()
        scored += int(counts.sum())
        right += int(((logits.argmax(-1) == batch.targets) | ~counts).all(1).sum())
    model.train()
    return {"validation_loss": loss / scored, "validation_accuracy": right / len(lessons)}


def answers_right(model: GPT, problems: Sequence[Problem], variant: Variant, tokenizer: Tokenizer) -> float:
    """When it writes freely. A task may have several right ways to think, so this can exceed that share."""
    prompts = [tokenizer.encode(variant.question(each)) for each in problems]
    most = 2 * max(count_tokens(variant.response(each)) for each in problems)
    replies = [
        Response(tokenizer.decode(each)) for each in greedy(model.eval(), prompts, tokenizer.end, most)
    ]
    return fmean(variant.read(r.answer or "") == p.answer for r, p in zip(replies, problems, strict=True))


# What a run is fed


def lessons_for(plan: Plan, task: Task, dataset: ProblemSets) -> list[Spans]:
    """Every text, in order. One seed gives every variant the same problems."""
    variant, recipe = task.variants[plan.variant], plan.recipe
    problems = plan.problems_fed(task, dataset)
    lessons = variant.lessons(problems, plan.seed, recipe.answer_weight, task.honest_answers)
    if task.displaces and variant.shows_steps and recipe.displaced:
        return displace(lessons, recipe.displaced, plan.seed)
    return lessons


def displace(lessons: Sequence[Spans], share: float, seed: int) -> list[Spans]:
    """Number this share of the responses as if they followed a prompt of any of the lengths here.

    A short question always has short thinking, so a model may learn to find its way in the thinking
    by absolute position. It then cannot read the same thinking after another question.
    """
    chance, choice = torch.rand(len(lessons), 2, generator=torch.Generator().manual_seed(seed)).unbind(1)
    own = torch.tensor([count_tokens(prompt.text) for prompt, *_ in lessons])
    lengths = own.unique()
    gaps = (lengths[(choice * len(lengths)).long()] - own) * (chance < share)

    @cache
    def moved(lesson: Spans, gap: int) -> Spans:
        return lesson[0], lesson[1]._replace(gap=gap), *lesson[2:]

    return [*map(moved, lessons, gaps.tolist())]


# From flags to a finished run


def settle(
    recipe: Recipe, task: Task, variant: Variant, settings: Settings, followed: Recipe | None = None
) -> Recipe:
    """A flag outranks the task, and the task the recipe. A task gives each variant equal tokens a step."""
    steps, batch = recipe.steps if variant.relies_on_steps else recipe.steps_without_working, recipe.batch
    if task.step_tokens and (drawn := task.drawn):

        def usual_length(way: Variant) -> float:
            rng = random.Random(0)
            return fmean(count_tokens(text_of(way.spans(p, rng))) for p in drawn.read("train", 1000)) - 1

        step_tokens = recipe.batch * usual_length(task.ways[0]) if recipe.most_steps else task.step_tokens
        batch = max(1, round(step_tokens / usual_length(variant)))
    return replace(
        recipe,
        steps=followed.steps if followed else settings.steps or recipe.most_steps or task.steps or steps,
        most_steps=0 if settings.steps or (followed and not followed.most_steps) else recipe.most_steps,
        batch=settings.batch or batch,
        learning_rate=settings.learning_rate or recipe.learning_rate,
        shallow_share=0.0 if settings.parent else recipe.shallow_share,  # a parent's layers are all at work
    )


def name_of(settled: Recipe) -> str | None:
    """Of the recipe that `settle` made it from."""
    own = {
        name: getattr(settled, name)
        for name in ("steps", "most_steps", "batch", "learning_rate", "shallow_share")
    }
    return next((name for name, recipe in RECIPES.items() if replace(recipe, **own) == settled), None)


def make_plan(
    settings: Settings, recipe: Recipe, shape: Config, task: Task, variant: Variant, dataset: ProblemSets
) -> Plan:
    available = dataset.sizes["train"]
    if settings.examples and settings.examples > available:
        raise UserError(f"there are only {available:,} training {task.noun}s; lower --examples, or draw more")
    if max(recipe.steps, recipe.most_steps) * recipe.batch > MOST_DRAWS:
        raise UserError(
            f"this batch can take at most {MOST_DRAWS // recipe.batch:,} steps; give fewer --steps"
        )
    return Plan(
        variant=variant.name,
        seed=settings.seed,
        data=dataset.fingerprint,
        examples=settings.examples or available,
        recipe=recipe,
        layers=shape.layers,
        width=shape.width,
        task=task.name,
        text=task.text_fingerprint(),
        parent=fingerprint(Workdir(settings.workdir).checkpoint(settings.parent)) if settings.parent else "",
    )


def open_parent(settings: Settings, parent: str, name: str) -> Run:
    if parent == name:
        raise UserError(f"run {name} would replace the run that it starts from; name the new one with --run")
    run = Run(Workdir(settings.workdir), parent, edited_model=settings.edited_model)
    for size in ("layers", "width"):
        if getattr(settings, size) not in (its := getattr(run.plan, size), getattr(Config, size), None):
            raise UserError(
                f"run {parent} has --{size} {its}, and so has any run from it; leave out --{size}"
            )
    return run


def former_recipes(settings: Settings, task: Task, variant: Variant) -> Iterator[tuple[str, Recipe]]:
    """What these flags may have meant to a stored run that does not record its own."""
    for name in [settings.recipe] if settings.recipe else ["fast", "faster", "gpu", "waves"]:
        recipe = settle(RECIPES[name], task, variant, settings)
        if name in ("fast", "faster") and recipe.steps >= 4000 and not task.step_tokens:
            name, recipe = "patient", settle(PATIENT, task, variant, replace(settings, steps=recipe.steps))
        yield name, recipe
        yield name, replace(recipe, displaced=0.0 if variant.misleading else recipe.displaced)


@dataclass(kw_only=True)
class Result(Trained, Measured):
    curve: list[Point]
    validation_answers: float | None = None  # the share that are right at the end, whatever their thinking
    example: str = ""  # of its texts
    ended: str | None = None  # why an open-ended run did: "mastered", "stalled" or "cap"


def train_run(settings: Settings) -> str:
    """Train, resume, or find that there is nothing to do. Return the run's name."""
    workdir, name = Workdir(settings.workdir), settings.run or usual_run_name(settings.task, settings.variant)
    task = open_task(settings.task, workdir, settings.variant, name, keep_fitting=settings.keep_fitting)
    variant, dataset = task.choose_variant(settings.variant, name), task.dataset(workdir)
    out = claim_result(settings.out or workdir.result("train", name), *task.files())
    followed = Run(workdir, settings.steps_of).plan if settings.steps_of else None
    sizes = {"layers": followed.layers, "width": followed.width} if followed else task.shape()
    sizes |= {size: n for size in ("layers", "width") if (n := getattr(settings, size))}
    if parent := open_parent(settings, settings.parent, name) if settings.parent else None:
        sizes = {"layers": parent.plan.layers, "width": parent.plan.width}

    recipe_name = settings.recipe or (followed and name_of(followed.recipe)) or task.default_recipe(variant)
    recipe = settle(RECIPES[recipe_name], task, variant, settings, followed.recipe if followed else None)
    tokenizer = Tokenizer(task.vocabulary, END)
    shape = Config(len(tokenizer), **sizes)
    plan = make_plan(settings, recipe, shape, task, variant, dataset)
    former = {each: its_name for its_name, each in former_recipes(settings, task, variant)}

    with open_training(settings, name, shape, tokenizer, plan.to_json(), former) as run:
        kept_task, plan = task.keep(), Plan.from_json(run.plan)  # a stored run has its own recipe
        recipe_name = recipe_name if plan.recipe == recipe else former.get(plan.recipe, recipe_name)
        shape = replace(shape, layers=plan.layers, width=plan.width)
        if not run.finished:
            run.announce(f"{variant.name} text, {recipe_name} recipe")
            describe(task, variant, dataset, shape)
            shape = replace(shape, dropout=plan.recipe.dropout or shape.dropout)
            model = new_model(shape, plan.recipe.start, plan.seed)
            if parent:
                inherit(model, tokenizer.tokens, parent.model, parent.tokenizer.tokens)
            validation = dataset.read("validation", max(settings.validate_on, CHECK_ON))
            if run.is_open_ended:  # wherever it will end, it is fed the start of the longest run's texts
                plan = replace(plan, recipe=replace(plan.recipe, steps=plan.recipe.most_steps))
            train(model, lessons_for(plan, task, dataset), [*map(variant.as_asked, validation)], run)
            validation = validation[: settings.validate_on]
            right = answers_right(model, validation, variant, tokenizer)
            ended = {"ended": run.memory["ended"]} if "ended" in run.memory else {}
            run.finish(model, kept_task, validation_n=len(validation), validation_answers=right, **ended)

        if not describes(out, checkpoint=fingerprint(run.path)):
            result = Result(**run.record_of(task, Point), example=variant.text(task.example))
            used = replace(settings, run=name, recipe=recipe_name, layers=shape.layers, width=shape.width)
            save_result(out, used, result)
            show(result, task, f"{run.path} and {out}")
    if run.why_not_trained:
        print(run.why_not_trained)
    return name


def describe(task: Task, variant: Variant, dataset: ProblemSets, shape: Config) -> None:
    sizes = ", ".join(f"{name} {dataset.sizes[name]:,}" for name in ("train", "validation", "test"))
    print(f"Task {task.name}: {sizes}; {len(task.vocabulary)} tokens")
    print(f"A text: {variant.text(task.example)!r}", flush=True)
    if shape.vocab_size > most_tokens(shape.width):
        note(
            f"a model of width {shape.width} is sure to be exported exactly only with up to "
            f"{most_tokens(shape.width)} tokens; to run it in Ollama, raise --width"
        )


def show(result: Result, task: Task, files: str) -> None:
    exact, right = result.curve[-1].validation_accuracy, result.validation_answers
    if result.ended:
        print(f"Training ended after {result.steps:,} steps: {ENDINGS[result.ended]}.")
    if max(exact, right or 0) < LEARNT:
        note("the model has not mastered its task; more --steps, --layers, --width or problems may help")
    print(
        f"{result.parameters:,} parameters, {result.tokens:,} tokens, {result.seconds:.0f} s; "
        f"{exact:.1%} of {result.validation_n} validation {task.noun}s right in every token"
        f"{'' if right is None else f', and {right:.1%} in their answer'}. Wrote {files}"
    )


def main() -> None:
    train_run(parse(Settings, f"{__doc__}The built-in tasks are {', '.join(TASKS)}."))


if __name__ == "__main__":
    run_stage(main)
