"""The commands that would make the report's results again. A word from a file is quoted for the shell."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import fields

from reasoning import experiment, train_adder, train_text
from reasoning.core.results import Json, Record
from reasoning.core.terminal import quoted
from reasoning.core.workdir import MODEL_NAME
from reasoning.experiments.catalogue import EXPERIMENTS
from reasoning.experiments.rewarding import RewardResult
from reasoning.faithfulness import TESTS
from reasoning.page.evidence import Evidence, RunResults, SeedGroup
from reasoning.tasks.registry import DEFAULT_TASK

# The Makefile's targets that are not experiments.
_TARGETS = {"run": "run_all", "study": "study", "testbench": "testbench", "playground": "playground --small"}
_ADDRESSES = ("llama_server", "openai")
# Flags that cannot change a result.
_LOCAL = (
    *("workdir", "out", "name", "device", "precision", "save_every", "overwrite", "keep_old"),
    *("parallel", "timeout", "retries", "key_env", "judge_key_env", "jobs", "dry_run"),
)


def command(stage: str, settings: Json, *arguments: str) -> str:
    words = [*arguments]
    for name, value in settings.items():
        flag = f"--{name.replace('_', '-')}"
        if isinstance(value, str) and value.startswith("-"):
            words.append(f"{flag}={value}")
        elif isinstance(value, dict):
            words += [flag, json.dumps(value)]
        elif value is not None and value is not False:
            words += (
                [flag] if value is True else [flag, *map(str, value if isinstance(value, list) else [value])]
            )
    return " ".join([f"python reasoning/{stage}.py", *map(quoted, words)])


def to_repeat(result: Record, **instead: object) -> str:
    """Its stage's command, with each setting that is still a flag and is not at its default."""
    stage, stored = sys.modules[type(result).__module__], result.settings | instead
    given: Json = {}
    arguments: list[str] = []
    for each in fields(stage.Settings):
        default = each.default_factory() if callable(each.default_factory) else each.default
        if each.name in _LOCAL or (value := stored.get(each.name)) in (None, [], default):
            continue
        if each.metadata.get("positional"):
            arguments += map(str, value if isinstance(value, list) else [value])
        else:
            name = each.metadata.get("names", [each.name])[0].removeprefix("--")
            given[name] = (
                "URL" if name in _ADDRESSES else _without_address(value) if name == "judge" else value
            )
    return command(stage.__name__.rpartition(".")[2], given, *arguments)


def _without_address(judge: object) -> object:
    if isinstance(judge, list):
        return [*map(_without_address, judge)]
    return re.sub("^(llama-server|openai):.*", r"\1:URL", str(judge))


def to_make(evidence: Evidence, *wanted: object) -> list[str]:
    """For runs, results, lines and collections of those. Each command comes after all that it needs."""
    lines: list[str] = []
    leaves = [*_flattened(wanted)]
    for each in leaves:
        match each:
            case RunResults():
                lines += _to_train(evidence, each.name) + _to_measure(evidence, each)
            case Record():
                lines += [*_to_get_model(evidence, each), to_repeat(each)]
            case str():
                lines.append(each)
    names = {each.name for each in leaves if isinstance(each, RunResults) and not _maker(evidence, each.name)}
    for compared in evidence.comparisons:
        if any({*pair.runs} <= names for pair in compared.pairs):
            for name in map(str, compared.settings.get("runs") or ()):
                lines += _to_train(evidence, name) + _to_measure(evidence, evidence.runs.get(name))
            lines.append(to_repeat(compared))
    return [*dict.fromkeys(lines)]


def _flattened(wanted: Iterable[object]) -> Iterator[object]:
    for each in wanted:
        if isinstance(each, SeedGroup):
            yield from each.runs
        elif isinstance(each, dict | list):
            yield from _flattened(each.values() if isinstance(each, dict) else each)
        else:
            yield each


def to_repeat_experiment(name: str, result: RewardResult) -> str:
    return to_repeat(experiment.Result(runs={}, settings=result.settings), task=name, seeds=[*result.seeds])


def _maker(evidence: Evidence, name: str) -> str | None:
    """The one command that trains and measures this run along with others, if there is one."""
    for title, result in evidence.reward_results.items():
        if any(run.run == name for run in result.every_run):
            return to_repeat_experiment(title, result)
    run = evidence.runs.get(name)
    for whole in (*evidence.studies, evidence.testbench):
        if whole and name in whole.runs and (not run or run.checkpoint == whole.runs[name]):
            return to_repeat(whole)
    return "make playground" if not run and name.startswith("small-") else None


def _to_train(evidence: Evidence, name: str, children: tuple[str, ...] = ()) -> list[str]:
    run, lines = evidence.runs.get(name), []
    if run and run.is_addition:
        lines.append(to_repeat(evidence.data) if evidence.data else command("adder_data", {}))
    if maker := _maker(evidence, name):
        return [*lines, maker]
    if not (run and (made := run.training or run.reward or run.taught)) or name in children:
        return [f"# First train the run {quoted(name)}. These results do not say how that was done."]
    for parent in filter(None, map(made.settings.get, ("parent", "reference", "steps_of"))):
        lines += _to_train(evidence, str(parent), (*children, name))
    if run.training:
        flags = {"run": name, "seed": made.seed} | _training_flags(run, run.training)
        return [*lines, command("train_adder", flags)]
    if run.taught:
        return [*lines, to_repeat(made, validate_every=None)]
    return [*lines, to_repeat(made, reward=[f"{part}={weight}" for part, weight in made.settings["reward"]])]


def _to_measure(evidence: Evidence, run: RunResults | None) -> list[str]:
    if not run:
        return []
    made = [run.every_sum] if _maker(evidence, run.name) else [run.evaluation, run.forged, run.every_sum]
    # By default every test is run.
    some_tests = run.forged and len(run.forged.tests) < len(TESTS) and run.forged.settings.get("tests")
    instead = {"run": run.name, "variant": None, "task": None, "tests": some_tests or None}
    return [to_repeat(each, **instead) for each in made if each]


def _to_get_model(evidence: Evidence, result: Record) -> list[str]:
    """Train the run that the result measured, or put it into Ollama."""
    about = vars(result) | (getattr(result, "model", None) or {})
    if isinstance(result, train_text.Result):
        return []
    if about.get("run"):
        return _to_train(evidence, str(about["run"]))
    name = str(result.settings.get("ollama") or about.get("request", {}).get("model")).removesuffix(":latest")
    for export in evidence.exports:
        if export.settings.get("name") == name:
            return [*_to_train(evidence, export.run), to_repeat(export, run=export.run, register=True)]
    return [
        f"make {task}"
        for task, each in EXPERIMENTS.items()
        if each.is_served and name == f"{MODEL_NAME}-{task}"
    ]


def _training_flags(run: RunResults, training: train_adder.Result) -> Json:
    task = run.task_file or (None if run.task == DEFAULT_TASK else run.task)
    # Before results named their code, these two recipes turned into `patient` in a long run of addition.
    was_patient = (
        not (training.code_sha256 or task) and run.recipe in ("fast", "faster") and training.steps >= 4000
    )
    stored = ("examples", "layers", "width", "batch", "learning_rate", "keep_fitting")
    return {
        "task": task,
        "variant": run.variant,
        "from": training.settings.get("parent"),
        "recipe": "patient" if was_patient else run.recipe,
        "steps": None if training.plan["recipe"].get("most_steps") else training.steps,
        "steps_of": training.settings.get("steps_of") if training.plan["recipe"].get("most_steps") else None,
        **{name: training.settings.get(name) for name in stored},
    }


def compare_command(first: SeedGroup, second: SeedGroup) -> str:
    one, other = first.runs[0], second.runs[0]
    are_alike = one.training and one.setting == other.setting
    return command("compare", {}, *([] if are_alike else [one.name, other.name]))


def as_typed(commands: str, python: str) -> str:
    """Each line as it runs from a fresh shell, with or without a clone, given the path of its Python."""

    def module(line: re.Match[str]) -> str:
        if stage := line["stage"]:
            return f"{quoted(python)} -m reasoning.{stage}"
        stage = _TARGETS.get(line["target"], f"experiment {line['target']}")
        return f"{quoted(python)} -m reasoning.{stage} {line['flags'] or ''}".rstrip()

    form = r'^python reasoning/(?P<stage>\w+)\.py|^make (?P<target>\w+)(?: ARGS="(?P<flags>[^"]*)")?'
    return re.sub(form, module, commands, flags=re.MULTILINE)
