"""`make thirty`: thirty digits from three, by self-teaching. The direct model is the control."""

from reasoning.experiments.design import Experiment, grid
from reasoning.tasks.thirty import START

EXPERIMENT = Experiment(task="thirty", conditions=grid(["scratchpad", "direct"]), start_mark=START)
