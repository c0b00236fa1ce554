"""`make thirty`: thirty digits from three, by self-teaching. The direct model is the control."""

from reasoning.experiments.design import Experiment, grid

EXPERIMENT = Experiment(task="thirty", conditions=grid(["scratchpad", "direct"]), is_self_taught=True)
