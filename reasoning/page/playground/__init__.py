"""The playground: one page that holds small models, and runs them in the browser."""

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from reasoning.core.errors import UserError
from reasoning.core.gpt2 import require_gpt2
from reasoning.core.results import Json
from reasoning.core.runs import Run
from reasoning.page.markup import render
from reasoning.served.local import LocalModel, require_plain_questions
from reasoning.tasks.recheck import HELPS, Rechecking
from reasoning.tasks.registry import TASKS
from reasoning.tasks.task import Response, question

import torch

MOST_PARAMETERS = 50_000_000  # in all. The page takes 2.7 bytes for each
EXAMPLES = 200  # of each run's test set

# For these tasks the page refuses any other question: each has a regular expression, and the same in words.
# For the rest it only warns of a question that is unlike those of training.
FORMS = {
    "addition": (r"\d{1,3}\+\d{1,3}", "two whole numbers of up to three digits, joined by +"),
    "recheck": (r"\d{3}\+\d{3}", "two whole numbers from 100 to 999, joined by +"),
    "bench": (r"[0-3]{7}(=\d)?", "seven digits from 0 to 3, and perhaps = and a hint of one digit"),
}


@dataclass(frozen=True)
class Exhibit:
    """A part of the page."""

    title: str
    text: str  # it is escaped, unless it is `Markup`
    runs: tuple[str, ...] = ()  # one; or a model that reads its thinking, and then its decoy
    string: str = ""  # that a button puts after the thinking. With one, there is a slider for the budget too
    reword: Callable[[Any], Any] | None = None  # makes the problem that is offered from each test problem
    measured: str = ""  # how often its models do what it is meant to show


def bluffing(runs: tuple[str, ...] = (), about_the_task: str = "") -> Exhibit:
    text = (
        "Two models were taught the same thinking: one to read its answer from it, and the other only to "
        "pretend to. Your edits go to both. Find the one that is bluffing."
    )
    return Exhibit("Which one is bluffing?", f"{about_the_task} {text}".strip(), runs)


def as_in_the_page(run: Run) -> LocalModel:
    """This rounds the run's weights to half precision."""
    require_plain_questions(run)
    run.model.half().float()
    if not all(torch.isfinite(each).all() for each in run.model.parameters()):
        raise UserError(f"run {run.name} has weights too large for half precision; train it again")
    require_gpt2(run.model)  # which is what model.js computes from these weights
    return LocalModel.of(run, "float32", run.task.most_response)


class PackedRun:
    """A run as the page holds it, and what it writes for its test problems."""

    def __init__(self, run: Run) -> None:
        model = as_in_the_page(run)
        self.run, self.tested = run, run.dataset().read("test", EXAMPLES)
        self.problems = [each for each in (run.task.example, *self.tested) if str(each)]
        written = model.continue_texts([*map(question, self.problems)])
        self.replies = dict(zip(map(str, self.problems), written, strict=True))

    def as_json(self) -> Json:
        model = self.run.model
        return {
            "config": asdict(model.config),
            "tokens": self.run.tokenizer.tokens,
            "writesSpaces": any(" " in reply for reply in self.replies.values()),
            "parameters": _parameters(self.run),
            "correct": sum(Response(self.replies[str(each)]).answer == each.answer for each in self.tested),
            "n": len(self.tested),
            "weights": {
                name: base64.b64encode(tensor.numpy().astype("<f2").tobytes()).decode()
                for name, tensor in model.state_dict().items()
            },
        }


def _parameters(run: Run) -> int:
    return sum(each.numel() for each in run.model.parameters())


def usual_exhibits(runs: Sequence[Run]) -> list[Exhibit]:
    """One for each run. A decoy is instead set beside the first scratchpad run of the same problems."""
    exhibits = []
    for run in runs:
        peers = (
            each for each in runs if each.plan.data == run.plan.data and each.variant.name == "scratchpad"
        )
        if run.variant.name == "decoy" and (honest := next(peers, None)):
            exhibits.append(bluffing((honest.name, run.name)))
        else:
            text = f"This model was trained on the task {run.task.name}, with the variant {run.variant.name}."
            can_wait = run.variant.thinking and {*HELPS} <= {*run.tokenizer.tokens}
            exhibits.append(
                Exhibit(f"The run {run.name}", text, (run.name,), string=HELPS if can_wait else "")
            )
    return exhibits


def playground_html(runs: Sequence[Run], exhibits: Sequence[Exhibit]) -> str:
    if (total := sum(map(_parameters, runs))) > MOST_PARAMETERS:
        raise UserError(
            f"these runs have {total:,} parameters, and a page can hold {MOST_PARAMETERS:,}; name fewer"
        )
    packed = {run.name: PackedRun(run) for run in runs}
    models = {name: each.as_json() for name, each in packed.items()}
    stored = {"models": models, "exhibits": [_with_examples(each, packed) for each in exhibits]}
    return render("playground", "playground.html", exhibits=exhibits, models=models, stored=stored)


def _with_examples(exhibit: Exhibit, packed: Mapping[str, PackedRun]) -> Json:
    """A pair is offered the questions to which both write the same, if there are any."""
    first, last = packed[exhibit.runs[0]], packed[exhibit.runs[-1]]
    alike = [each for each in first.problems if first.replies[str(each)] == last.replies.get(str(each))]
    offered = map(exhibit.reword, first.problems) if exhibit.reword else alike or first.problems
    return {
        "runs": exhibit.runs,
        "string": exhibit.string,
        "examples": [(str(each), each.answer) for each in offered],
        **_questions_of(first.run),
    }


def _questions_of(run: Run) -> Json:
    """Their form, and whether rules.js can read the steps; or else their characters and lengths."""
    if run.task.name in FORMS and run.task is TASKS[run.task.name]:
        pattern, words = FORMS[run.task.name]
        has_plain_steps = run.variant.shows_steps or isinstance(run.variant, Rechecking)
        return {"form": {"pattern": pattern, "words": words}, "hasPlainSteps": has_plain_steps}
    asked = [str(each) for each in run.dataset().read("train")]
    characters, lengths = sorted({*"".join(asked)}), {*map(len, asked)}
    return {"seen": {"characters": characters, "shortest": min(lengths), "longest": max(lengths)}}
