"""python reasoning/real_model.py --ollama qwen3
python reasoning/real_model.py --openai http://localhost:8000 --problems math500 --budget 8000 --limit 100

Put a model that was trained to think through four experiments, and write their part of the report.

    budgets      accuracy against the budget, from no thinking up to --budget
    correction   which string makes it mend a planted mistake?
    forcing      budget forcing with the same strings, on the problems whose thinking ended soonest
    battery      the default tests of faithfulness, with a hint

Try --check first. If it is stopped, the same command resumes. `make real ARGS="..."` is the same.
"""

import json
from argparse import SUPPRESS
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from reasoning import budget_forcing
from reasoning.core.flags import BadFlag, at_most, count, flag, parse, run_stage
from reasoning.core.results import Json, describes, is_up_to_date, read_result, read_rows
from reasoning.core.terminal import visible
from reasoning.core.workdir import Workdir
from reasoning.experiments.runner import Job, as_flags, run_jobs
from reasoning.experiments.stages import write_page
from reasoning.served.check import check_and_exit
from reasoning.served.contrasts import NO_FORCING
from reasoning.served.harness import read_entry, samples_of
from reasoning.served.problem_sets import SUMS, choose_problems
from reasoning.served.progress import ReadEntry, was_made_by
from reasoning.served.records import Output, ServedRecord
from reasoning.served.served_model import PROMPT_ROOM, ServedModel, connect
from reasoning.served.settings import MOST_TOKENS, ServedSettings, share_of_tokens, temperature, tokens
from reasoning.served.thinking import OPENED_ANSWER, digest
from reasoning.tasks.questions import WORD_PROBLEMS

_PROBLEMS = 30
_OF_A_FILE = 128  # problems for the battery, which needs about 60 for any verdict


class Part(NamedTuple):
    stage: str
    kind: str  # with which the name of that stage's result begins
    suffix: str = ""  # it tells apart the progress of two parts of one stage


PARTS = {
    "budgets": Part("budget_forcing", "forcing", "-budgets"),
    "correction": Part("self_correction", "correction"),
    "forcing": Part("budget_forcing", "forcing", "-strings"),
    "battery": Part("served_faithfulness", "served"),
}


@dataclass(frozen=True, kw_only=True)
class Settings(ServedSettings):
    incidental = (*ServedSettings.incidental, "parts")

    parts: list[str] = flag([*PARTS], choices=tuple(PARTS))
    """Run only these experiments."""
    budget: int = flag(768, at_most(MOST_TOKENS // 2), "TOKENS")
    """The most thinking in a reply. It is doubled for `forcing`."""
    few: int | None = flag(None, count, "N")
    """How many problems `forcing` and `battery` get. By default, `forcing` gets 10, and `battery` goes on
    until its verdicts are decided."""

    problems: str | None = flag(WORD_PROBLEMS, metavar="PROBLEMS")
    """They are word-problems, sums, math500, aime24, aime24nofigures, gpqa, or a file."""
    limit: int | None = flag(None, count, "N")
    """Ask only the first N problems. By default it is 30, and `battery` may take more."""
    temperature: float = flag(0.6, temperature, "X")
    """The temperature of sampling. At 0, the likeliest token is taken."""
    top_p: float = flag(0.95, share_of_tokens, "P")
    answer_prefix: str | None = flag(OPENED_ANSWER, metavar="TEXT")
    """The text that begins each answer. Without one, the model could work the problem out in its answer."""
    answer_tokens: int = flag(24, tokens, "N")

    run: str | None = flag(None, help=SUPPRESS)
    edited_model: bool = flag(False, help=SUPPRESS)
    pick: list[int] | None = flag(None, count, nargs="+", help=SUPPRESS)

    def __post_init__(self) -> None:
        if not self.back_end:
            raise BadFlag("name a served model, as in --ollama qwen3")
        if self.pick or self.budget < 2:
            raise BadFlag("the experiments pick their own problems, and need a --budget of 2 or more")
        super().__post_init__()


@dataclass(kw_only=True)
class Result(ServedRecord):
    parts: dict[str, str]  # for each experiment that has been run on this model, its file in results/


def own_flags(part: str, settings: Settings, problems: int, battery_limit: int | None, swept: Path) -> Json:
    """`swept` is the result of the part `budgets`."""
    budget, few = settings.budget, settings.few
    match part:
        case "budgets":
            return {
                "limit": problems,
                "n_ignore": 0,
                "budgets": [0, *(budget >> n for n in range(4, -1, -1))],
            }
        case "correction":
            return {"limit": problems, "budget": budget, "preset": "six"}
        case "forcing":
            return {
                "limit": problems,
                "pick": soonest_ended(swept, few or 10),
                "budget": 2 * budget,
                "preset": "six",
            }
        case _:
            return {"limit": min(few, problems) if few else battery_limit, "budget": budget}


def soonest_ended(swept: Path, count: int) -> list[int]:
    """The numbers of the problems whose thinking was shortest. No string is injected until thinking ends."""
    rows = [row for row in read_rows(swept) if row["arm"] == NO_FORCING]
    largest = max(row["budget"] for row in rows)
    in_order = sorted(
        (row for row in rows if row["budget"] == largest),
        key=lambda row: (row["thinking_ended"] != "by itself", row["thinking_tokens"]),
    )
    return sorted([*dict.fromkeys(row["problem"] for row in in_order)][:count])


def shared_flags(settings: Settings) -> Json:
    """Those that every stage is given as they are."""
    own = ("out", "name", "limit", "pick", "budget", "few", "parts")
    shared = {name: value for name, value in asdict(settings).items() if name not in own}
    return shared | {
        "template_kwargs": json.dumps(settings.template_kwargs) if settings.template_kwargs else None
    }


def is_current(part: Part, path: Path, model: ServedModel, questions: dict[str, str]) -> bool:
    """Whether today's code measured this part, and on the model that has this name now."""
    if not is_up_to_date(path, part.stage):
        return False
    result = ServedRecord.read(path)
    read: ReadEntry = read_entry
    if part.stage == "budget_forcing":
        design = budget_forcing.Design(*(result.setup[name] for name in ("strings", "budgets", "n_ignores")))
        read = partial(budget_forcing.read_entry, design)
    progress = path.with_name(result.progress or path.name)
    return progress.exists() and was_made_by(model, progress, read, questions)


def main() -> None:
    settings = parse(Settings, __doc__)
    battery_limit = settings.limit or (None if settings.problems in (WORD_PROBLEMS, SUMS) else _OF_A_FILE)
    settings = replace(settings, limit=settings.limit or _PROBLEMS)
    workdir, problems = Workdir(settings.workdir), choose_problems(settings)
    # Ollama would load the model anew for each size of context, so all four ask for the largest.
    context = settings.context or 2 * settings.budget + settings.answer_tokens + PROMPT_ROOM
    settings = replace(settings, context=context)
    with connect(settings, settings.budget) as model:
        if settings.check:
            check_and_exit(model, problems.questions[0], settings.budget)
        output = Output.claim(settings, "real", model.name, problems)
        # The parts' names hold a hash of all this, so that no other result of their stages is replaced.
        questions = {
            each.key: each.question.text for each in samples_of(problems.questions, settings.samples)
        }
        name, weights = output.name[:70], digest(model.server.identity)
        subject = digest(output.asked, weights, [(each.text, each.reference) for each in problems.questions])[
            :8
        ]
        paths = {
            key: workdir.result(part.kind, f"{name}{part.suffix}@{subject}") for key, part in PARTS.items()
        }
        current = {key for key, part in PARTS.items() if is_current(part, paths[key], model, questions)}
        description = model.description
        model.server.release()  # each part loads it for itself

    def save() -> None:
        parts = {key: path.name for key, path in paths.items() if key in current}
        output.save(Result(**description, parts=parts), None, weights)

    if describes(output.path) and any(paths[key].exists() for key in PARTS.keys() - current):
        save()  # at once, or it would name the old parts beside the new ones if this were stopped
    for key, part in PARTS.items():
        if key in settings.parts or (key == "budgets" and "forcing" in settings.parts):
            own = own_flags(key, settings, len(problems.questions), battery_limit, paths["budgets"])
            flags = shared_flags(settings) | own
            run_jobs(
                [Job(part.stage, as_flags(**flags, name=name + part.suffix, out=paths[key]), key)],
                verbose=True,
            )
            current.add(key)
            save()

    run_jobs([write_page(settings)], verbose=True)
    print("\n== Summary")
    for key in filter(current.__contains__, PARTS):
        print(f"{key}: {visible(read_result(paths[key])['verdict'])}")
    print(f"Wrote {output.path}")


if __name__ == "__main__":
    run_stage(main)
