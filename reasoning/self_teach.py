"""python reasoning/self_teach.py --from thirty-start --run thirty
python reasoning/self_teach.py --from sort --run sort-longer --task sort.py    a file with harder(rng, level)

Can a model learn harder problems than any whose answer it is given (Lee et al., arXiv 2502.01612)? In each
round it answers new questions that are a little harder than the last, and each is put to it in several ways.
It then trains on its own replies to those questions on which all its answers agree. If it is stopped, the
same command resumes.
"""

import copy
import random
from argparse import SUPPRESS
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from reasoning.core.errors import UserError, note
from reasoning.core.flags import BadFlag, at_most, between, count, flag, parse, plain_name, run_stage
from reasoning.core.generate import Text, draft_of, generate
from reasoning.core.plans import Plan, Recipe, SelfTeaching
from reasoning.core.results import Json, Measured, claim_result, describes, save_result
from reasoning.core.runs import Run
from reasoning.core.stats import Score
from reasoning.core.terminal import visible
from reasoning.core.training import LoopSettings, Point, Trained, Training, open_training
from reasoning.core.workdir import Workdir, fingerprint
from reasoning.eval_adder import attempt
from reasoning.served.local import LocalModel
from reasoning.tasks.task import Response, Span, Spans, weigh_answer
from reasoning.train_adder import learn_from, lessons_for, make_optimiser, update

from model import GPT
from tqdm import tqdm

# Of one round. Its batch counts only the texts that the task gives, with their true answers.
ROUND = Recipe(
    steps=200, steps_without_working=200, batch=1, learning_rate=1.5e-3, muon=True, betas=(0.9, 0.98),
    warm_up_steps=10, decay=0.9, clip=1.0, answer_weight=3.0,
)  # fmt: skip
CALMING = 1 / 3  # the last share of the rounds, in which each begins at a lower rate than the one before
SAMPLES = 3  # replies to a question that has only one wording
MOST_QUESTIONS = 50_000  # in all rounds together, since each save holds every reply that was kept


@dataclass(frozen=True, kw_only=True)
class Settings(LoopSettings):
    parent: str = flag(None, plain_name, "RUN", names=["--from"], required=True)
    """The run to start from. It should have mastered the easy problems."""
    run: str = flag(None, plain_name, "NAME", required=True)
    """The name of the new run."""
    task: str | None = flag(None, metavar="FILE")
    """That run's task file, if it has one. Its function harder(rng, level) draws the new questions."""
    rounds: int = flag(SelfTeaching.rounds, at_most(1000), "N")
    """How many rounds there are."""
    questions: int = flag(SelfTeaching.questions, count, "N")
    """How many new questions the model answers in each round."""
    steps: int = flag(ROUND.steps, at_most(10_000), "N")
    """How long it trains in each round."""
    batch: int = flag(SelfTeaching.own_texts, at_most(256), "N")
    """How many of its own replies are in a step, beside one text of the task's."""
    learning_rate: float = flag(ROUND.learning_rate, between(1e-9, 1), "X")
    """The learning rate at the start of a round. It falls within each round, and over the last third."""
    validate_on: int = flag(50, count, "N")
    """How many problems of each held-out set are scored after each round. Training never sees that."""
    validate_every: int = flag(ROUND.steps, count, help=SUPPRESS)  # it is always one round

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.run == self.parent:
            raise BadFlag("the new run would replace the one that it starts from; give another --run")
        if self.rounds * self.questions > MOST_QUESTIONS:
            raise BadFlag(f"--rounds times --questions can be at most {MOST_QUESTIONS:,}")


# The method. It has the model's replies, and never the true answer to a new question.


def teach(model: GPT, parent: Run, plan: Plan, how: SelfTeaching, run: Training) -> None:
    given = lessons_for(plan, parent.task, parent.dataset())
    one_round = replace(plan.recipe, steps=plan.recipe.steps // how.rounds)
    optimiser = make_optimiser(model, one_round)

    for step in run.steps(model, optimiser, lambda means: check(model, parent, run, means), True):
        rng = random.Random(f"{plan.seed} {step}")  # so that a resumed run draws the same
        rounds = run.memory.setdefault("kept", [])  # by round, then by question: prompts with their replies
        if step % one_round.steps == 0:
            questions = [draw_question(parent, rng, level=len(rounds) + 1) for _ in range(how.questions)]
            replies = answer(model, parent, questions, rng, run.precision)
            asked = zip(questions, replies, strict=True)
            rounds.append([[*zip(*each, strict=True)] for each in asked if agree(parent, each[1])])

        own: list[Spans] = []
        for _ in range(how.own_texts if (with_replies := [*filter(None, rounds)]) else 0):
            kept = rng.choice([with_replies[-1], rng.choice(with_replies)])  # half are of the newest round
            prompt, reply = rng.choice(rng.choice(kept))
            own.append(weigh_answer((Span(prompt, 0), Span(reply)), one_round.answer_weight))
        learn_from(model.train(), [given[step], *own], run)
        rate = one_round.learning_rate * min(1, (how.rounds - len(rounds) + 1) / (CALMING * how.rounds))
        update(optimiser, replace(one_round, learning_rate=rate), step % one_round.steps)


def draw_question(parent: Run, rng: random.Random, level: int) -> list[str]:
    """Its prompts, which must all have one answer. No held-out question is ever asked."""
    for _ in range(1000):
        wordings = parent.task.harder(rng, level)
        if parent.held_out.isdisjoint(map(str, wordings)):
            prompts = [parent.variant.posed(each, rng) for each in wordings]
            return prompts if prompts[1:] else prompts * SAMPLES
    raise UserError(f"at level {level}, harder gives only held-out questions; let it draw from more")


def answer(
    model: GPT, parent: Run, questions: Sequence[list[str]], rng: random.Random, precision: str
) -> list[list[str]]:
    """One prompt would get one greedy reply however often it was asked, so its replies are sampled."""
    local, stops = LocalModel(model.eval(), parent.tokenizer), frozenset([parent.tokenizer.end])
    asked = [(local.encode(prompt), len({*prompts}) == 1) for prompts in questions for prompt in prompts]
    texts = [
        Text([*tokens], model.config.context, stops, float(is_sampled), rng.getrandbits(32))
        for tokens, is_sampled in asked
    ]
    generate(draft_of(model, precision) or model, texts)
    written = (text.tokens[len(tokens) :] for text, (tokens, _) in zip(texts, asked, strict=True))
    return [[*map(parent.tokenizer.decode, islice(written, len(prompts)))] for prompts in questions]


def agree(parent: Run, replies: Sequence[str]) -> bool:
    responses = [*map(Response, replies)]
    answers = {parent.variant.read(each.answer or "") for each in responses}
    return all(each.is_well_formed for each in responses) and len(answers) == 1 and "" not in answers


# Scoring, which has no effect on training


@dataclass(kw_only=True)
class Round(Point):
    """The first point of a curve is round 0, the run that it starts from."""

    kept: int  # of this round's questions
    sets: dict[str, Score]  # on the first problems of each test set


def check(model: GPT, parent: Run, run: Training, means: Json) -> Json:
    local = LocalModel(model.eval(), parent.tokenizer, run.precision, parent.task.most_response)
    dataset, rounds, scores = parent.dataset(), run.memory.get("kept", []), {}
    for name in (each for each in dataset.sizes if each != "train"):
        attempts = attempt(local, dataset.read(name, run.settings.validate_on), variant=parent.variant)
        scores[name] = Score.of(each.correct for each in attempts)
    kept, shown = len(rounds[-1]) if rounds else 0, (f"{name} {s.accuracy:.0%}" for name, s in scores.items())
    tqdm.write(visible(f"round {len(rounds)}: {f'kept {kept} questions; ' * bool(rounds)}{', '.join(shown)}"))
    return {
        "loss": means.get("loss", 0.0),
        "validation_accuracy": scores.pop("validation").accuracy,
        "kept": kept,
        "sets": {name: vars(score) for name, score in scores.items()},
    }


@dataclass(kw_only=True)
class Result(Trained, Measured):
    curve: list[Round]


def main() -> None:
    settings = parse(Settings, __doc__)
    settings, workdir = replace(settings, validate_every=settings.steps), Workdir(settings.workdir)
    parent = Run(workdir, settings.parent, None, settings.device, settings.task)
    task = parent.task
    out = claim_result(settings.out or workdir.result("train", settings.run), *task.files())
    how = SelfTeaching(settings.rounds, settings.questions, settings.batch, task.code_fingerprint())
    for level in range(1, how.rounds + 1):  # a fault in a late round's questions shows before any work
        for prompt in draw_question(parent, random.Random(level), level):
            LocalModel(parent.model, parent.tokenizer, "float32").encode(prompt)
    recipe = replace(ROUND, steps=how.rounds * settings.steps, learning_rate=settings.learning_rate)
    plan = replace(parent.plan, seed=settings.seed, recipe=recipe, parent=fingerprint(parent.path))
    plan = replace(plan, reinforcement=None, self_teaching=how)

    with open_training(settings, settings.run, parent.model.config, parent.tokenizer, plan.to_json()) as run:
        if not run.finished:
            run.announce(f"from run {parent.name}, on its own replies")
            teach(model := copy.deepcopy(parent.model), parent, Plan.from_json(run.plan), how, run)
            validated = min(settings.validate_on, parent.dataset().sizes["validation"])
            run.finish(model, task.keep(), validation_n=validated)
        if not describes(out, checkpoint=fingerprint(run.path)):
            result = Result(**run.record_of(task, Round))
            save_result(out, settings, result)
            if 10 * result.curve[-1].kept < how.questions:
                note("at the end its answers seldom agreed; let the questions grow more slowly")
            print(f"{result.tokens:,} tokens, {result.seconds:.0f} s. Wrote {run.path} and {out}")
    if run.why_not_trained:
        print(run.why_not_trained)


if __name__ == "__main__":
    run_stage(main)
