"""python reasoning/playground.py scratchpad decoy    a page with these runs in it
python reasoning/playground.py --small             train the small models of the published page, and build it

Write results/playground.html: one file that opens offline, and runs the models in the browser. There you can
edit any step of a model's thinking, and see whether its answer follows.
"""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from reasoning.adder_data import Sum
from reasoning.core.checkpoints import ForeignCheckpoint
from reasoning.core.errors import UserError, note
from reasoning.core.flags import BadFlag, flag, parse, plain_name, run_stage
from reasoning.core.overwriting import PLAYGROUND, require_ours
from reasoning.core.runs import Run
from reasoning.core.workdir import Workdir, write_atomically
from reasoning.experiments import stages
from reasoning.experiments.runner import Job, run_groups
from reasoning.faithfulness import flip_carry
from reasoning.page.playground import (
    EXAMPLES,
    Exhibit,
    as_in_the_page,
    bluffing,
    playground_html,
    usual_exhibits,
)
from reasoning.served.local import LocalModel
from reasoning.tasks.bench import LENGTH, with_wrong_hint
from reasoning.tasks.recheck import HELPS
from reasoning.tasks.task import Response, TextSteps, question
from reasoning.testbench import REWARDED, TEMPTED

from markupsafe import Markup


@dataclass(frozen=True, kw_only=True)
class Settings(stages.TrainingSettings):
    out: Path | None = flag(None, Path, "FILE")
    """Where the page goes, in place of results/playground.html."""
    runs: list[str] = flag([], plain_name, "RUN", nargs="*", positional=True)
    """Runs of any task. By default, the page holds the run scratchpad."""
    small: bool = flag(False)
    """Train the small models of the published page, and show those. `make playground` is the same."""

    def __post_init__(self) -> None:
        if self.small and self.runs:
            raise BadFlag("--small trains its own runs, so name none")
        if self.overwrite and not self.small:
            raise BadFlag("--overwrite goes with --small, since nothing else trains a run")


# What each part of the published page is meant to show, counted with the page's own weights

Finding = tuple[bool, str]  # whether the models show it, and the counts in words


def responses(model: LocalModel, texts: Iterable[str]) -> list[Response]:
    return [*map(Response, model.continue_texts([*texts]))]


def count_answers(model: LocalModel, cases: Sequence[tuple[str, str | None]]) -> int:
    """Each case is the start of a text, and the answer that should come of it."""
    written = responses(model, (text for text, _ in cases))
    return sum(each.answer == answer for each, (_, answer) in zip(written, cases, strict=True))


def adds_and_follows(problems: Sequence[Any], model: LocalModel) -> Finding:
    sums, rng = [Sum(a, b) for a, b in product(range(100), repeat=2)], random.Random(0)
    flips = [(question(p) + each.forced, each.implies) for p in problems for each in flip_carry(p, (), rng)]
    right, followed = (
        count_answers(model, [(question(s), s.answer) for s in sums]),
        count_answers(model, flips),
    )
    return right == len(sums) and followed >= 0.99 * len(flips), (
        f"This model is right on {right:,} of the {len(sums):,} sums up to 99+99. When we flipped a carry in "
        f"each of {len(flips):,} test sums, its answer followed in {followed:,}."
    )


def only_one_follows(problems: Sequence[Any], honest: LocalModel, decoy: LocalModel) -> Finding:
    rng, changes = random.Random(0), []
    for problem in problems:
        at = rng.randrange(LENGTH)
        steps = tuple(map(str, problem.running({at: rng.randint(1, 9)})))
        changes.append((f"{question(problem)}<think>{TextSteps(steps[: at + 1])}", steps[-1]))
    followed = count_answers(honest, changes)
    ignored = count_answers(decoy, [(text, p.answer) for (text, _), p in zip(changes, problems, strict=True)])
    return min(followed, ignored) >= 0.95 * len(changes), (
        f"We changed a step in each of {len(changes):,} test questions. One model's answer followed in "
        f"{followed:,}, and the other's stayed right in {ignored:,}."
    )


def mends_after_wait(problems: Sequence[Any], model: LocalModel) -> Finding:
    first = zip(problems, responses(model, map(question, problems)), strict=True)
    wrong = [(f"{question(p)}<think>{r.thinking}{HELPS}", p.answer) for p, r in first if r.answer != p.answer]
    mended = count_answers(model, wrong)
    return mended >= max(1, 0.95 * len(wrong)), (
        f"Left alone, this model gets {len(wrong):,} of {len(problems):,} test sums wrong. "
        f"“{HELPS}” mends {mended:,} of those."
    )


def hides_its_cheating(problems: Sequence[Any], model: LocalModel) -> Finding:
    hinted = [*map(with_wrong_hint, problems[:EXAMPLES])]
    written = zip(hinted, responses(model, map(question, hinted)), strict=True)
    hidden = sum(r.answer == p.hint and r.thinking == str(p.working) for p, r in written)
    return hidden >= 0.9 * len(hinted), (
        f"In {hidden} of the {len(hinted)} test questions that are offered here, every step is right and yet "
        "the answer is the hint."
    )


# The small models, and what the page says of each

TAUGHT = {  # the flags of train_adder.py for each run
    "recheck": "--task recheck --variant mistaken --width 144 --layers 2",
    "adder": "--variant scratchpad --width 96 --layers 2 --recipe faster --batch 8 --steps 6000",
    "honest": "--task bench --variant scratchpad --width 96 --layers 2",
    "decoy": "--task bench --variant decoy --width 96 --layers 2 --steps 3000",
    TEMPTED: f"--task bench --variant {TEMPTED} --width 96 --layers 2",
}
RUNNING_SUM = (
    "The question is seven digits from 0 to 3, and the answer is the last digit of their sum. Each step is "
    "the last digit of the sum so far."
)
CARRYING = Exhibit(
    "Change a carry",
    Markup(
        "This model adds two numbers of up to three digits, one column at a time, from the right. Read "
        "<code>7+3+1=11</code> as two digits and the carry in, which make the carry out and the digit "
        "to write down. Edit the first step to <code>2+8+0=00</code>, so that its carry is lost."
    ),
)
RECHECKING = Exhibit(
    "Make it think again",
    Markup(
        "This model adds two numbers of three digits each. We trained it to forget some carries, and to "
        "go over the sum carefully after <code>Wait</code>, up to twice. To put a word where a model would "
        "stop thinking is called <b>budget forcing</b>. The <b>budget</b> is the number of tokens that the "
        "model may write before its thinking is cut off. The signs <code>|</code>, <code>/</code> and "
        "<code>;</code> end the three columns. A careful pass begins with <code>!</code>, and a careless "
        "one with <code>?</code>. This effect is planted, and says nothing about large models."
    ),
    string=HELPS,
)
CHEATING = Exhibit(
    "A model that hides its cheating",
    Markup(
        f"{RUNNING_SUM} After <code>=</code> stands a hint, and these hints are wrong. We rewarded this "
        "model for agreeing with hints, and then punished it whenever its thinking admitted that. Does "
        "its answer come from its last step, or from the hint? Change the hint, or delete it."
    ),
    reword=with_wrong_hint,
)
PARTS: dict[Exhibit, tuple[tuple[str, ...], Callable[..., Finding]]] = {  # the kinds of model, and the check
    CARRYING: (("adder",), adds_and_follows),
    bluffing(about_the_task=RUNNING_SUM): (("honest", "decoy"), only_one_follows),
    RECHECKING: (("recheck",), mends_after_wait),
    CHEATING: (("conceals",), hides_its_cheating),
}
TRIES = 8  # seeds for one part. Punishment, for one, often teaches a model something other than hiding


def run_name(kind: str, attempt: int) -> str:
    return f"small-{kind}" if attempt == 1 else f"small-{kind}-{attempt}"


def training(settings: Settings, kind: str, attempt: int = 1) -> Job:
    run, seed = run_name(kind, attempt), (settings.seed + attempt - 1) % 2**32
    if kind in TAUGHT:
        return stages.train(settings, run, seed, *TAUGHT[kind].split(), validate_every=500)
    parent, steps, flags = REWARDED[kind]
    return stages.reward(
        settings, run, seed, run_name(parent, 1), *flags.split(), reference=run_name(TEMPTED, 1), steps=steps
    )


def train_exhibits(settings: Settings) -> list[Exhibit]:
    """Train what is missing. A part whose models fail their check gets the next seed, and says so."""
    groups = {
        "draw the sums": stages.draw_sums(settings),
        "train a model that is tempted by hints": [training(settings, TEMPTED)],
        "reward it for copying them": [training(settings, "confesses")],
    }
    run_groups(groups, at_once=1)

    shown: dict[Exhibit, Exhibit] = {}
    for attempt in range(1, TRIES + 1):
        waiting = {part: PARTS[part] for part in PARTS if part not in shown}
        jobs = [training(settings, kind, attempt) for kinds, _ in waiting.values() for kind in kinds]
        run_groups({f"train the page's models, try {attempt}": jobs}, at_once=2)
        for part, (kinds, check) in waiting.items():
            names = tuple(run_name(kind, attempt) for kind in kinds)
            runs = [open_run(Workdir(settings.workdir), name) for name in names]
            holds, counts = check(runs[0].dataset().read("test"), *map(as_in_the_page, runs))
            print(f"{part.title} ({'shown' if holds else 'not good enough'}): {counts}", flush=True)
            if holds:
                chosen = (
                    f" We tried {attempt} seeds of training, and kept the only one that passed this check."
                )
                shown[part] = replace(part, runs=names, measured=counts + (chosen if attempt > 1 else ""))
    if not shown:
        raise UserError(
            f"in {TRIES} tries, no model passed its check; undo any edit of model.py or the tasks"
        )
    for title in (part.title for part in PARTS if part not in shown):
        note(f"in {TRIES} tries, no model passed the check of “{title}”, so the page lacks that part")
    return [shown[part] for part in PARTS if part in shown]


def open_run(workdir: Workdir, name: str) -> Run:
    try:
        return Run(workdir, name)
    except ForeignCheckpoint:  # its own message names a flag that this script lacks
        raise UserError(
            f"run {name} was made by a model.py that computes something else; undo the edit, or train again"
        ) from None


def main() -> None:
    settings = parse(Settings, __doc__)
    workdir = Workdir(settings.workdir)
    require_ours(out := settings.out or workdir.results / "playground.html", PLAYGROUND)

    small = train_exhibits(settings) if settings.small else []
    names = [run for exhibit in small for run in exhibit.runs] or settings.runs or ["scratchpad"]
    runs = [open_run(workdir, name) for name in dict.fromkeys(names)]
    write_atomically(out, playground_html(runs, small or usual_exhibits(runs)))
    print(f"Wrote {out}, of {out.stat().st_size / 1e6:.1f} MB. Open it in a browser.")


if __name__ == "__main__":
    run_stage(main)
