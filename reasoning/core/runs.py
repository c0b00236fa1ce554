"""A finished run, opened to be measured or exported."""

from dataclasses import dataclass
from functools import cached_property

from reasoning.core.checkpoints import load_checkpoint
from reasoning.core.device import pick_device
from reasoning.core.errors import UserError
from reasoning.core.flags import CommonSettings, flag, plain_name
from reasoning.core.plans import Plan
from reasoning.core.results import Json
from reasoning.core.source import code_fingerprint, model_file
from reasoning.core.workdir import Workdir, fingerprint
from reasoning.tasks.registry import DEFAULT_TASK, TASKS, open_task, stored_task, usual_run_name
from reasoning.tasks.task import END, ProblemSets

import torch


@dataclass(frozen=True, kw_only=True)
class RunSettings(CommonSettings):
    """Of a stage that opens one run."""

    run: str | None = flag(None, plain_name, "NAME")
    """The run. By default, it is the one that is named for the variant."""
    variant: str | None = flag(None, plain_name, "NAME")
    """The run's form of reply: scratchpad, direct, filler, decoy, or the task's own."""
    device: str = flag("auto", metavar="DEVICE")
    """Where the model runs: cpu, cuda, cuda:N or mps. By default, it is the best that there is."""
    edited_model: bool = flag(False)
    """Put the run's weights into today's model.py, although another one made them. The result then gets
    another name."""

    def open_run(self, task: str | None = None) -> "Run":
        name = self.run or usual_run_name(task or DEFAULT_TASK, self.variant)
        return Run(Workdir(self.workdir), name, self.variant, self.device, task, self.edited_model)


class Run:
    def __init__(
        self,
        workdir: Workdir,
        name: str,
        variant: str | None = None,
        device: str = "cpu",
        task: str | None = None,
        edited_model: bool = False,
    ) -> None:
        """The run must be of `variant`, if that is given. A task file is run only if `task` names it."""
        self.workdir, self.name, self.path = workdir, name, workdir.checkpoint(name)
        if not self.path.exists():
            raise self._missing()
        checkpoint = load_checkpoint(self.path, pick_device(device), edited_model)
        self.model, self.tokenizer, self.history = checkpoint.model, checkpoint.tokenizer, checkpoint.history
        self.edited_model = code_fingerprint(model_file())[:8] if checkpoint.is_foreign else None
        other_vocabulary = UserError(
            f"{self.path} has another vocabulary than its task's; choose another --run"
        )
        if END not in self.tokenizer.tokens:
            raise other_vocabulary
        try:
            self.plan = Plan.from_json(checkpoint.plan)
            if task:
                self.task = open_task(task, workdir, self.plan.variant, keep_fitting=True)
                self.dataset()  # it refuses any other problems than the run's
                self.task.keep()
            else:
                self.task = stored_task(self.plan.task, checkpoint.task, workdir)
            self.variant = self.task.variants[self.plan.variant]
        except (KeyError, TypeError) as error:
            raise UserError(
                f"{self.path} was made in a way this release lacks; upgrade tiny-adder"
            ) from error
        if self.tokenizer.tokens != self.task.vocabulary:
            raise other_vocabulary
        if variant not in (None, self.variant.name):
            raise UserError(f"run {name} is {self.variant.name}, not {variant}; leave out --variant")

    def _missing(self) -> UserError:
        name = self.name
        if self.workdir.unfinished(name).exists():
            return UserError(f"run {name} has not finished; repeat its train_adder.py command to resume")
        flag = "--variant" if name in TASKS[DEFAULT_TASK].variants else "--task" if name in TASKS else "--run"
        others = sorted(path.stem for path in self.path.parent.glob("*.safetensors"))
        instead = f", or give --run one of: {', '.join(others[:8])}" if others else ""
        return UserError(
            f"there is no checkpoint {self.path}; run train_adder.py {flag} {name} first{instead}"
        )

    @property
    def label(self) -> str:
        """What names its results. Those of its weights in another model never pass for its own."""
        return f"{self.name}@model-{self.edited_model}" if self.edited_model else self.name

    def dataset(self) -> ProblemSets:
        """The sets that the run was trained on. In any others, held-out problems might not be held out."""
        dataset = self.task.dataset(self.workdir)
        if (dataset.fingerprint, self.task.text_fingerprint()) != (self.plan.data, self.plan.text):
            raise UserError(self.task.changed_since(self.name, self.workdir))
        return dataset

    @cached_property
    def held_out(self) -> frozenset[str]:
        """The questions that it must never be trained on."""
        dataset = self.dataset()
        return frozenset(
            str(each) for name in dataset.sizes if name != "train" for each in dataset.read(name)
        )

    def has_its_stored_weights(self) -> bool:
        stored, now = (
            load_checkpoint(self.path, edited_model=True).model.state_dict(),
            self.model.state_dict(),
        )
        return stored.keys() == now.keys() and all(torch.equal(stored[name], now[name].cpu()) for name in now)

    def provenance(self) -> Json:
        """The fields by which a result names what it measured: those of `Measured`."""
        return {
            "run": self.name,
            **self.task.provenance(),
            "variant": self.variant.name,
            "checkpoint": fingerprint(self.path),
            "data": self.plan.data,
            **({"edited_model": self.edited_model} if self.edited_model else {}),
        }

    def row_labels(self) -> dict[str, str | int]:
        """The fields by which each row of a result does, so that the rows of many runs can be joined."""
        return {"run": self.label, "seed": self.plan.seed, "variant": self.variant.name, **self.shape}

    @cached_property
    def shape(self) -> dict[str, int]:
        parameters = sum(each.numel() for each in self.model.parameters())
        return {"layers": self.plan.layers, "width": self.plan.width, "parameters": parameters}
