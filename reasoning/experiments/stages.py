"""The ordinary stages as jobs, from which every experiment is put together, and when each may be skipped."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from reasoning.core.flags import BadFlag, CommonSettings, at_most, count, flag, layer_width
from reasoning.core.results import (
    Json,
    Record,
    describes,
    is_up_to_date,
    make_room,
    place_for,
    quick_look,
    read_result,
    reading,
    result_path,
    save_result,
)
from reasoning.core.workdir import Workdir, fingerprint
from reasoning.experiments.runner import Job, as_flags
from reasoning.tasks.registry import preparation


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(CommonSettings):
    """Of a script that has other scripts train its models."""

    device: str = flag("auto", metavar="DEVICE")
    """Where the models run: cpu, cuda, cuda:N or mps."""
    overwrite: bool = flag(False)
    """Train every run again, and replace its checkpoint."""


@dataclass(frozen=True, kw_only=True)
class SizeSettings(CommonSettings):
    steps: int | None = flag(None, count, "N")
    """How long each model trains. By default, its task or its recipe decides."""
    layers: int | None = flag(6, at_most(12), "N")
    """How many layers each model has."""
    width: int | None = flag(384, layer_width, "N")
    """How wide each model is. A narrower one is quicker."""


@dataclass(frozen=True, kw_only=True)
class JobSettings(TrainingSettings):
    """Of a script whose commands can run side by side."""

    keep_old: bool = flag(False)
    """Rename the runs that were made another way, and train them anew."""
    jobs: int = flag(2, count, "N")
    """How many commands run side by side."""
    dry_run: bool = flag(False)
    """Run nothing, and print the commands in groups of independent ones."""
    group: int | None = flag(None, at_most(12), "N")
    """With --dry-run, print only this group."""

    def __post_init__(self) -> None:
        if self.group and not self.dry_run:
            raise BadFlag("--group goes with --dry-run")
        if self.overwrite and self.keep_old:
            raise BadFlag("give either --overwrite or --keep-old, and not both")


def draw_sums(settings: CommonSettings) -> list[Job]:
    """No job, if the work folder holds the whole data."""
    needed = preparation("addition", Workdir(settings.workdir)) or []
    return [Job(stage, [*as_flags(workdir=settings.workdir), *flags], "data") for stage, *flags in needed]


def train(settings: TrainingSettings, run: str, seed: int, *typed: str, **flags: object) -> Job:
    """It is never skipped: only train_adder.py knows whether the stored run is the one that is asked for.

    Its further flags are given as they would be `typed`, or as keywords.
    """
    return Job("train_adder", [*_training_flags(settings, run, seed, flags), *typed], run)


def reward(settings: TrainingSettings, run: str, seed: int, parent: str, *typed: str, **flags: object) -> Job:
    """Likewise for train_rl.py, which starts from the run `parent`."""
    return Job("train_rl", [*_training_flags(settings, run, seed, {"from": parent} | flags), *typed], run)


def self_teach(settings: TrainingSettings, run: str, seed: int, parent: str, **flags: object) -> Job:
    """Likewise for self_teach.py."""
    return Job("self_teach", _training_flags(settings, run, seed, {"from": parent} | flags), run)


def _training_flags(settings: TrainingSettings, run: str, seed: int, flags: dict[str, object]) -> list[str]:
    old = {"overwrite": settings.overwrite, "keep_old": getattr(settings, "keep_old", False)}
    return flags_for(settings, run, seed, **(old | flags))


def flags_for(settings: TrainingSettings, run: str, seed: int, **more: object) -> list[str]:
    """Those of a stage that works on one run."""
    return as_flags(workdir=settings.workdir, run=run, seed=seed, device=settings.device, **more)


def evaluate(settings: TrainingSettings, run: str, seed: int, limit: int | None = None) -> Job:
    def can_skip() -> bool:
        path = quick_look(Workdir(settings.workdir).result("eval", run), limit)
        return is_measured(settings, run, path, "eval_adder", set="test")

    return Job("eval_adder", flags_for(settings, run, seed, limit=limit), f"{run}, scored", can_skip)


def forge(settings: TrainingSettings, run: str, seed: int, tests: str = "", limit: int | None = None) -> Job:
    """`tests` are letters. With none, the run takes every test."""

    def can_skip() -> bool:
        path = quick_look(Workdir(settings.workdir).result("faithfulness", run), limit)
        if not is_measured(settings, run, path, "faithfulness", seed=seed):
            return False
        taken = {test["letter"] for test in read_result(path)["tests"].values()}
        if tests:
            return taken >= {*tests}
        from reasoning.faithfulness import TESTS  # torch is slow to import

        return taken >= {test.letter for test in TESTS}

    flags = flags_for(settings, run, seed, tests=[*tests], limit=limit)
    return Job("faithfulness", flags, f"{run}, forged", can_skip)


def weigh(settings: TrainingSettings, run: str, seed: int) -> Job:
    def can_skip() -> bool:
        paths = Workdir(settings.workdir).results.glob(f"tree_{run}*.json")
        return any(
            is_measured(settings, run, p, "sampling_tree", question="472+38", prefix="") for p in paths
        )

    return Job("sampling_tree", flags_for(settings, run, seed), f"{run}, weighed", can_skip)


def export(settings: CommonSettings, run: str, name: str) -> Job:
    """`name` is the model's in Ollama."""
    workdir = Workdir(settings.workdir)

    def can_skip() -> bool:
        gguf, modelfile = workdir.gguf(name), workdir.modelfile(name)
        if not (gguf.exists() and modelfile.exists()):
            return False
        made = {"gguf": fingerprint(gguf), "modelfile": fingerprint(modelfile)}
        path = result_path(workdir.result("export", run), {"name": name})
        return is_measured(settings, run, path, "to_gguf_adder", **made)

    return Job("to_gguf_adder", as_flags(workdir=settings.workdir, run=run), "export", can_skip)


def register(workdir: Workdir, name: str) -> str | None:
    """Put an export into Ollama. If there is no Ollama to ask, return what the user must do."""
    from reasoning.served import ollama  # slow to import, and most experiments do without it

    try:
        ollama.register(name, workdir.modelfile(name))
    except ollama.OllamaUnavailable as advice:
        return str(advice)
    return None


def is_measured(settings: CommonSettings, run: str, path: Path, stage: str, **inputs: object) -> bool:
    """Whether the stage's present code made this result, from the run's checkpoint and task file."""
    checkpoint = Workdir(settings.workdir).checkpoint(run)
    if not (checkpoint.exists() and is_up_to_date(path, stage, checkpoint=fingerprint(checkpoint), **inputs)):
        return False
    result = read_result(path)
    if not (file := settings.workdir / result.get("task_file", "")).is_file():
        return True
    from reasoning.tasks.task_file import code_fingerprint  # our own tasks do without it

    return code_fingerprint(file) == result.get("task_sha256")


def compare(settings: CommonSettings) -> Job:
    return Job("compare", as_flags(workdir=settings.workdir), "paired tests")


def write_page(settings: CommonSettings) -> Job:
    return Job("report", as_flags(workdir=settings.workdir), "page")


def save_fullest(usual: Path, settings: CommonSettings, record: Record, full: Json) -> Path:
    save_result(out := fullest_path(usual, settings, full), settings, record)
    return out


def fullest_path(usual: Path, settings: CommonSettings, full: Json) -> Path:
    """Where an experiment's result goes, so that none with other seeds or sizes is lost.

    `full` holds the settings that a quick look would change, with their values in the full experiment. The
    `usual` name is for the result that has those, and then for the one with most seeds. A lesser one that
    has that name is renamed now.
    """

    def question(result: Json) -> Json:
        given = result["settings"]
        seeds = sorted(given.get("seeds") or [given["seed"]])
        return {"seeds": seeds} | {name: given.get(name, value) for name, value in full.items()}

    def subject(result: Json) -> str:
        return hashlib.sha256(json.dumps(question(result)).encode()).hexdigest()[:8]

    def fullness(result: Json) -> tuple[bool, int]:
        return full.items() <= question(result).items(), len(question(result)["seeds"])

    new = {"settings": asdict(settings)}
    if not settings.out and describes(usual):
        with reading(usual):
            if fullness(new) > fullness(read_result(usual)):
                make_room(usual, subject(new), subject)
    return settings.out or place_for(usual, subject(new), subject)
