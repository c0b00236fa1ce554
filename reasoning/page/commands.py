"""The commands that would make the page's results again. A name from a file is quoted for the shell."""

import shlex

from reasoning.page.evidence import Arm, Run
from reasoning.results import Json


def command(stage: str, settings: Json, *arguments: str) -> str:
    given = {name: value for name, value in settings.items() if value is not None}
    flags = [
        [f"--{name.replace('_', '-')}", *(v if isinstance(v, list) else [v])] for name, v in given.items()
    ]
    return shlex.join(
        ["python", f"reasoning/{stage}.py", *arguments, *(str(w) for flag in flags for w in flag)]
    )


def commands_for(run: Run) -> list[str]:
    named = {"run": run.name, "seed": run.training and run.training.seed}
    lines = []
    if run.training:
        how = {
            name: getattr(run.training, name) for name in ("recipe", "steps", "examples", "layers", "width")
        }
        lines.append(command("train_adder", {**named, "variant": run.variant, **how}))
    lines += [command("eval_adder", named)] if run.evaluation else []
    lines += [command("faithfulness", named)] if run.tests else []
    lines += [command("eval_adder", named, "--all")] if run.every_sum else []
    return lines


def compare_command(first: Arm, second: Arm) -> str:
    alike = first.trainings and second.trainings and first.trainings[0].setting == second.trainings[0].setting
    return command("compare", {}, *([] if alike else [first.runs[0].name, second.runs[0].name]))
