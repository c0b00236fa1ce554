"""Growth: a recipe may leave some parts of the model out until its last steps.

A part whose output starts at zero adds nothing, so it need not be run until it is to be trained.
"""

import copy
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from reasoning.core.device import device_of
from reasoning.core.errors import note
from reasoning.core.plans import Recipe
from reasoning.core.signature import agree, fixed_text

import torch
from model import GPT
from torch import Tensor, nn

_EDITED = (AttributeError, RuntimeError, TypeError, ValueError)  # where an edit has changed those parts


class Skipped(nn.Module):
    """Stands in for a part that rests."""

    def __init__(self, passes_on: bool = True) -> None:
        super().__init__()
        self.passes_on = passes_on

    def forward(self, x: Tensor, *_: object, **__: object) -> Tensor:
        return x if self.passes_on else torch.zeros_like(x)


@contextmanager
def resting(model: GPT, stand_ins: Mapping[str, nn.Module]) -> Iterator[None]:
    parts = {name: model.get_submodule(name) for name in stand_ins}
    try:
        for name, stand_in in stand_ins.items():
            model.set_submodule(name, stand_in)
        yield
    finally:
        for name, part in parts.items():
            model.set_submodule(name, part)


def early_parts(model: GPT, recipe: Recipe) -> GPT | None:
    """A copy without all that the recipe left out at first. None if it left nothing out, or could not."""
    if pieces := late_parts(model.config.layers, recipe):
        with suppress(*_EDITED):
            with resting(model, ChainMap(*pieces)):
                early = copy.deepcopy(model)
            early(fixed_text(model.config)[:, :8].to(device_of(model)))
            return early
    return None


def late_parts(layers: int, recipe: Recipe) -> list[dict[str, nn.Module]]:
    """The stand-ins for each piece of the model that the recipe leaves out at first."""
    upper = {f"blocks.{layer}": Skipped() for layer in range(recipe.shallow_layers, layers)}
    first_feed = {f"blocks.0.feed_{part}": Skipped(part != "out") for part in ("norm", "in", "out")}
    pieces = (upper, first_feed if recipe.rests_first_feed and layers > 1 else {})
    return [{**each} for each in pieces if each and recipe.shallow_share]


def parts_that_can_rest(model: GPT, recipe: Recipe) -> dict[str, nn.Module]:
    """Of a new model: those that the recipe leaves out at first, if that changes no logit.

    After an edit of model.py it may, and those parts are then trained from the first step.
    """
    stand_ins: dict[str, nn.Module] = {}
    for parts in late_parts(model.config.layers, recipe):
        if _changes_no_logit(model, stand_ins | parts):
            stand_ins |= parts
        else:
            note(f"in this model.py, {min(parts)} cannot be left out at first, so training is slower")
    return stand_ins


@torch.no_grad()
def _changes_no_logit(model: GPT, stand_ins: Mapping[str, nn.Module]) -> bool:
    """Whatever the other parts learn meanwhile."""
    trial, text = copy.deepcopy(model).eval(), fixed_text(model.config)[:, :32]
    with suppress(*_EDITED):
        with resting(trial, stand_ins):
            for weights in trial.parameters():
                weights.add_(0.02 * torch.randn_like(weights))
            without_them = trial(text)
        return agree(trial(text), without_them)
    return False
