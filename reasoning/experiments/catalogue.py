"""The experiments of experiment.py, by name. A new one is a file beside this one, and a line here."""

from dataclasses import replace

from reasoning.experiments import (
    cheat_experiment,
    cipher_experiment,
    curve_experiment,
    emerge_experiment,
    extend_experiment,
    long_experiment,
    multiply_experiment,
    recheck_experiment,
    thirty_experiment,
)
from reasoning.experiments.rewarding import RewardExperiment, RewardResult
from reasoning.page.sections import RewardSection, Section

EXPERIMENTS = {
    "recheck": recheck_experiment.EXPERIMENT,
    "extend": extend_experiment.EXPERIMENT,
    "thirty": thirty_experiment.EXPERIMENT,
    "long": long_experiment.EXPERIMENT,
    "multiply": multiply_experiment.EXPERIMENT,
    "curve": curve_experiment.EXPERIMENT,
    "emerge": emerge_experiment.EXPERIMENT,
    "cheat": cheat_experiment.EXPERIMENT,
    "cipher": cipher_experiment.EXPERIMENT,
    "ladder": cipher_experiment.LADDER_EXPERIMENT,
}


def sections() -> list[Section]:
    """Each experiment's part of the page, with what the experiment itself knows filled in."""
    return [
        replace(each.section, task=each.task, command=f"make {name}", usual=each.variants)
        for name, each in EXPERIMENTS.items()
        if each.section
    ]


def reward_sections() -> dict[str, RewardSection[RewardResult]]:
    return {name: each.part for name, each in EXPERIMENTS.items() if isinstance(each, RewardExperiment)}
