"""All that a training loop needs around it: whether there is anything to do, saving, resuming and curves.

with open_training(settings, name, config, tokenizer, plan) as run:
    if not run.finished:
        for step in run.steps(model, optimiser, validate):
            ...
            run.record(tokens, loss=loss)
        run.finish(model)
"""

import inspect
import signal
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event, current_thread, main_thread
from typing import Any

from reasoning.core.checkpoints import Checkpoint, ForeignCheckpoint, load_checkpoint, save_checkpoint
from reasoning.core.device import PRECISIONS, pick_device, pick_precision
from reasoning.core.errors import DamagedFile, UserError, note
from reasoning.core.flags import BadFlag, CommonSettings, count, flag, whole
from reasoning.core.plans import Recipe, differences, filled, with_steps
from reasoning.core.results import Json, Record, make_room
from reasoning.core.source import code_fingerprint
from reasoning.core.terminal import progress_bar
from reasoning.core.tokenizer import Tokenizer
from reasoning.core.workdir import Workdir, fingerprint, sole_writer
from reasoning.tasks.task import Task

import torch
from model import GPT, Config
from torch import Tensor
from torch.optim import Optimizer

_RECIPE_FLAGS = ("recipe", "steps", "steps_of", "batch", "learning_rate", "token_rate", "head_rate")
_CURVE_FLAGS = ("validate_every", "validate_on")
_PLAINLY = {
    "recipe": "recipe or steps",
    "data": "data, which has changed",
    "parent": "--from",
    "reinforcement": "rewards or sampling",
    "self_teaching": "rounds, questions, batch or task file",
}


@dataclass(frozen=True, kw_only=True)
class LoopSettings(CommonSettings):
    device: str = flag("auto", metavar="DEVICE")
    """Where the model runs: cpu, cuda, cuda:N or mps. By default, it is the best that there is."""
    precision: str = flag("auto", choices=PRECISIONS)
    """The number format. By default, it is the one that is faster on the device."""
    validate_every: int = flag(100, count, "STEPS")
    """How often the model is checked, which gives a point of its curve."""
    validate_on: int = flag(128, count, "N")
    """How many validation examples are in each check."""
    save_every: int = flag(20, whole, "SECONDS")
    """How often the run is saved, so that it can resume."""
    overwrite: bool = flag(False)
    """Train again, and replace the checkpoint that has this run's name."""
    keep_old: bool = flag(False)
    """If that checkpoint was made another way, rename it and train anew."""

    def __post_init__(self) -> None:
        if self.overwrite and self.keep_old:
            raise BadFlag("give either --overwrite or --keep-old, and not both")


@dataclass(kw_only=True)
class Point:
    """Of a learning curve."""

    step: int
    tokens: int
    seconds: float
    loss: float  # the mean since the point before
    validation_accuracy: float
    validation_loss: float | None = None


@dataclass(kw_only=True)
class Trained(Record):
    """What every result of training has."""

    parameters: int
    steps: int
    tokens: int  # that the model was fed, without padding
    seconds: float
    device: str
    precision: str
    validation_n: int
    plan: Json


class Training:
    """One run. `finished` is its checkpoint once there is nothing left to train."""

    def __init__(
        self, settings: LoopSettings, name: str, config: Config, tokenizer: Tokenizer, plan: Json
    ) -> None:
        self.settings, self.name, self.config, self.tokenizer = settings, name, config, tokenizer
        self.plan, self.flags = plan, {f: getattr(settings, f, None) for f in _RECIPE_FLAGS + _CURVE_FLAGS}
        self.code = code_fingerprint(Path(inspect.getfile(type(settings))))
        workdir = Workdir(settings.workdir)
        self.path, self.unfinished = workdir.checkpoint(name), workdir.unfinished(name)
        self.device = pick_device(settings.device)
        self.precision = pick_precision(self.device, settings.precision)
        if self.recipe.muon and (self.device.type, settings.precision) == ("cpu", "auto"):
            # A CPU compiles bfloat16 products for each shape, and the texts of a task file have many.
            self.precision = "float32"

        self.finished: Checkpoint | None = None
        self.change: str | None = None  # why that checkpoint is not up to date
        self.why_not_trained = ""
        self.steps_done, self.tokens_fed, self.seconds = 0, 0, 0.0
        self.curve: list[Json] = []
        self.memory: Json = {}  # whatever else its loop needs to resume, such as its best loss so far
        self._sums: dict[str, float | Tensor] = {}  # of what each step has recorded since the last point
        self._saved: Checkpoint | None = None

    @property
    def recipe(self) -> Recipe:
        return Recipe.from_json(filled(self.plan)["recipe"])

    @property
    def is_open_ended(self) -> bool:
        """Whether it decides its own length."""
        return bool(self.recipe.most_steps and not self.flags["steps_of"])

    # Is there anything to do?

    def look_for_earlier_work(self, former_recipes: Collection[Recipe]) -> None:
        if not self.settings.overwrite and (done := self._load_if_this_run(self.path, former_recipes)):
            self.finished, self.plan, self.change = done, done.plan, self._what_has_changed(done)
            state = f"kept, but {self.change}" if self.change else "up to date"
            self.why_not_trained = f"Run {self.name} is {state}. To train it again, add --overwrite."
        elif saved := self._load_if_this_run(self.unfinished, former_recipes):
            self._saved, self.plan, self.steps_done = saved, saved.plan, int(saved.resume["progress"][0])
            if saved.code not in (None, self.code):
                note(f"the code has changed since run {self.name} began; to begin again, add --overwrite")
                self.code = "mixed"  # so that it never passes for the work of one code

    def _load_if_this_run(self, path: Path, former_recipes: Collection[Recipe]) -> Checkpoint | None:
        """A checkpoint that was made another way is given up only when the flags say so."""
        if not path.exists():
            return None
        may_give_up = self.settings.overwrite or self.settings.keep_old
        try:
            stored = load_checkpoint(path)
            self._require_this_plan(stored, path, former_recipes)
            return None if self.settings.overwrite and stored.code != self.code else stored
        except ForeignCheckpoint:
            if not may_give_up:
                raise UserError(
                    f"{path} was made by a model.py that computes something else; "
                    "name a new run with --run, or add --overwrite to replace it"
                ) from None
        except (DamagedFile, _OtherPlan):
            if not may_give_up:
                raise
        if self.settings.keep_old:
            kept = path.rename(path.with_stem(f"{path.stem}-{fingerprint(path)[:8]}"))
            print(f"{path} is stale, and is kept as {kept}")
            for stage in ("train", "text", "eval", "every_sum", "faithfulness") if path == self.path else ():
                result = Workdir(self.settings.workdir).result(stage, self.name)
                make_room(result, "", lambda stored: f"weights-{stored['checkpoint'][:8]}")
        return None

    def _require_this_plan(self, stored: Checkpoint, path: Path, former_recipes: Collection[Recipe]) -> None:
        was_open_ended = self.is_open_ended and not (stored.flags or {}).get("steps_of")
        asked = with_steps(self.plan, stored.plan["recipe"]["steps"]) if was_open_ended else self.plan
        changed = differences(asked, stored.plan)
        if "recipe" in changed and stored.code != self.code:  # these flags may have meant another recipe then
            if stored.flags:
                was_asked_for = all(stored.flags.get(name) == self.flags[name] for name in _RECIPE_FLAGS)
            else:
                was_asked_for = filled(stored.plan).get("recipe") in [r.to_json() for r in former_recipes]
            usual = [
                size
                for size in ("layers", "width")
                if getattr(self.settings, size, 0) is None and stored.plan.get(size) == getattr(Config, size)
            ]
            changed = [key for key in changed if key not in ("recipe", *usual) or not was_asked_for]
        sizes = {size: getattr(self.config, size) for size in ("layers", "width", "dropout")}
        if not changed and replace(stored.model.config, **sizes) != self.config:
            changed = ["the Config in model.py"]
        if changed:
            raise _OtherPlan(
                f"{path} was trained with other settings ({', '.join(_PLAINLY.get(c, c) for c in changed)}); "
                "name a new run with --run, or add --overwrite to replace it"
            )

    def _what_has_changed(self, done: Checkpoint) -> str | None:
        if done.code != self.code:
            return "its code has changed since it was trained"
        if self.settings.precision not in ("auto", done.history["precision"]):
            return f"it was trained in {done.history['precision']}"
        if any((done.flags or {}).get(name) != self.flags[name] for name in _CURVE_FLAGS):
            return "its curve was drawn with another --validate-every or --validate-on"
        return None

    # The loop

    def announce(self, what: str) -> None:
        doing = f"Resuming {self.name} at step {self.steps_done}" if self.steps_done else "Training"
        print(f"{doing}: {what}, on {self.device} in {self.precision}", flush=True)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bfloat16")

    def steps(
        self, model: GPT, optimiser: Optimizer, check: Callable[[Json], Json], check_first: bool = False
    ) -> Iterator[int]:
        """The steps that remain. Ctrl-C lets a step finish, saves, and then stops.

        `check` is given the means of what the steps have recorded, and returns a point of the curve.
        """
        self._restore(model, optimiser)
        settings, total = self.settings, self.recipe.steps
        began, last_save = time.perf_counter() - self.seconds, time.perf_counter()
        seed = torch.default_generator.manual_seed if self.device.type == "cpu" else torch.manual_seed

        def add_point() -> None:
            since = self.steps_done - (self.curve[-1]["step"] if self.curve else 0)
            found = check({name: float(each) / since for name, each in self._sums.items()})
            self.seconds, self._sums = time.perf_counter() - began, {}
            place = {"step": self.steps_done, "tokens": self.tokens_fed, "seconds": round(self.seconds, 2)}
            self.curve.append(place | found)
            right = found["validation_accuracy"]  # prose is never right in every token
            bar.set_postfix_str(f"loss {found['loss']:.4f}" + f", {right:.1%} right" * bool(right), False)

        with progress_bar(total, self.steps_done, "step") as bar, _deferred_interrupt() as interrupted:
            if check_first and not self.curve:
                add_point()
            while self.steps_done < total:
                # Dropout then depends on the step alone, and a resumed run repeats it on any device.
                seed((settings.seed * 1_000_003 + self.steps_done) % 2**32)
                yield self.steps_done
                self.steps_done += 1
                bar.total = total = self.plan["recipe"]["steps"]  # which an open-ended run may have lowered
                bar.update()
                if self.steps_done % settings.validate_every == 0 or self.steps_done == total:
                    add_point()
                if interrupted.is_set() or time.perf_counter() - last_save > settings.save_every:
                    self.seconds = time.perf_counter() - began
                    self._save(model, optimiser)
                    last_save = time.perf_counter()
                    if interrupted.is_set():
                        raise KeyboardInterrupt

    def record(self, tokens: int, **measures: float | Tensor) -> None:
        """Of one step. A tensor stays on its device, so that nothing waits for it."""
        self.tokens_fed += tokens
        self._sums = {name: self._sums.get(name, 0.0) + value for name, value in measures.items()}

    def finish(self, model: GPT, task: Json | None = None, **more: object) -> Checkpoint:
        """`task` is what `Task.keep` gave, and `more` goes into the run's history."""
        if not all(weights.isfinite().all() for weights in model.parameters()):
            self.unfinished.unlink(missing_ok=True)
            raise UserError("training has diverged, and left no usable weights; lower --learning-rate")
        history: Json = {
            "steps": self.steps_done,
            "tokens": self.tokens_fed,
            "seconds": round(self.seconds, 2),
        }
        history |= {"device": self.device.type, "precision": self.precision, "curve": self.curve, **more}
        self.finished = self._checkpoint(model.eval(), history, task=task or {})
        save_checkpoint(self.path, self.finished)
        self.unfinished.unlink(missing_ok=True)
        return self.finished

    def history(self, point: type[Point]) -> Json:
        """The fields of `Trained`, the curve, and whatever else `finish` was given."""
        if not (self.finished and self.finished.history.get("curve")):
            raise DamagedFile(f"{self.path} has no record of its training; train again with --overwrite")
        parameters = sum(weights.numel() for weights in self.finished.model.parameters())
        curve = [point(**each) for each in self.finished.history["curve"]]
        return self.finished.history | {"parameters": parameters, "plan": self.plan, "curve": curve}

    def record_of(self, task: Task, point: type[Point]) -> Json:
        """The fields of `Measured`, and the run's `history`."""
        names = {"run": self.name, "variant": self.plan["variant"], "data": self.plan["data"]}
        return names | {"checkpoint": fingerprint(self.path)} | task.provenance() | self.history(point)

    # Stopping and resuming

    def _checkpoint(self, model: GPT, history: Json, **more: Any) -> Checkpoint:
        return Checkpoint(model, self.tokenizer, self.plan, history, code=self.code, flags=self.flags, **more)

    def _save(self, model: GPT, optimiser: Optimizer) -> None:
        state = {"progress": torch.tensor([self.steps_done, self.tokens_fed])}
        for index, moments in optimiser.state_dict()["state"].items():
            state |= {f"adam.{index}.{name}": tensor for name, tensor in moments.items()}
        sums = {name: float(each) for name, each in self._sums.items()}
        history = {"seconds": self.seconds, "curve": self.curve, "sums": sums, "stopping": self.memory}
        save_checkpoint(self.unfinished, self._checkpoint(model, history, resume=state))

    def _restore(self, model: GPT, optimiser: Optimizer) -> None:
        saved, self._saved = self._saved, None  # it keeps open the file that the next save replaces
        if not saved:
            return
        model.load_state_dict(saved.model.state_dict())
        moments: dict[int, dict[str, Tensor]] = {}
        for key, tensor in saved.resume.items():
            if key.startswith("adam."):
                _, index, name = key.split(".")
                moments.setdefault(int(index), {})[name] = tensor.clone()
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        self.steps_done, self.tokens_fed = saved.resume["progress"].tolist()
        self.seconds, self.curve = saved.history["seconds"], saved.history["curve"]
        self.memory = saved.history.get("stopping", {})
        self._sums = saved.history["sums"] if "sums" in saved.history else _sums_of(saved.history)


class _OtherPlan(UserError):
    pass


def _sums_of(history: Json) -> Json:
    """A file without `sums` has the sum of its losses or, from reward, all that each step recorded."""
    steps = history.get("recent") or [{"loss": history["loss_sum"]}]
    return {name: sum(step[name] for step in steps) for name in steps[0]}


@contextmanager
def open_training(
    settings: LoopSettings,
    name: str,
    config: Config,
    tokenizer: Tokenizer,
    plan: Json,
    former_recipes: Collection[Recipe] = (),
) -> Iterator[Training]:
    """A stored run that does not record its flags is this one if it has one of the `former_recipes`."""
    run = Training(settings, name, config, tokenizer, plan)
    with sole_writer(run.unfinished):
        run.look_for_earlier_work(former_recipes)
        yield run


@contextmanager
def _deferred_interrupt() -> Iterator[Event]:
    """Turn Ctrl-C into a flag, so that it cannot land in the middle of an update."""
    interrupted = Event()
    if current_thread() is not main_thread():  # only that one gets signals
        yield interrupted
        return
    before = signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, before)
