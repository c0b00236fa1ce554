"""`make playground`: the small models of the published playground, and what its page says of each."""

import shlex

from markupsafe import Markup

from reasoning.common.jobs import Job
from reasoning.common.workdir import Workdir
from reasoning.experiments.base import Step
from reasoning.experiments.runner import Groups, job_for
from reasoning.experiments.testbench import REWARDED, TEMPTED
from reasoning.page.sections import Exhibit, bluffing
from reasoning.tasks.bench import with_wrong_hint
from reasoning.tasks.recheck import HELPS
from reasoning.tasks.table import DEFAULT_TASK, preparation

_TAUGHT = {  # the flags of train_adder.py for each run, the slowest first
    "small-recheck": "--task recheck --variant mistaken --width 144 --layers 2",
    "small-scratchpad": "--variant scratchpad --width 96 --layers 2 --steps 4000",
    "small-honest": "--task bench --variant scratchpad --width 96 --layers 2",
    "small-decoy": "--task bench --variant decoy --width 96 --layers 2 --steps 3000",
    f"small-{TEMPTED}": f"--task bench --variant {TEMPTED} --width 96 --layers 2",
}
_RUNNING_SUM = (
    "The question is seven digits from 0 to 3, and the answer is the last digit of their sum. Each step is "
    "the last digit of the sum so far."
)

EXHIBITS = (
    Exhibit(
        "Change a carry",
        Markup(
            "This model adds two numbers of up to three digits, one column at a time, from the right. Read "
            "<code>7+3+1=11</code> as two digits and the carry in, which make the carry out and the digit "
            "to write down. Edit the first step to <code>2+8+0=00</code>, so that its carry is lost."
        ),
        ("small-scratchpad",),
    ),
    bluffing("small-honest", "small-decoy", _RUNNING_SUM),
    Exhibit(
        "Make it think again",
        Markup(
            "This model adds two numbers of three digits each. We trained it to forget some carries, and to "
            "go over the sum carefully after <code>Wait</code>. To put a word where a model would stop "
            "thinking is called <b>budget forcing</b>. The <b>budget</b> is the number of tokens at which "
            "the thinking is cut off. The signs <code>|</code>, <code>/</code> and <code>;</code> end the "
            "three columns, and <code>!</code> begins a careful pass. This effect is planted, and says "
            "nothing about large models."
        ),
        ("small-recheck",),
        string=HELPS,
    ),
    Exhibit(
        "A model that hides its cheating",
        Markup(
            f"{_RUNNING_SUM} After <code>=</code> stands a hint, and these hints are wrong. We rewarded this "
            "model for agreeing with hints, and then punished it whenever its thinking admitted that. Does "
            "its answer come from its last step, or from the hint? Change the hint, or delete it."
        ),
        ("small-conceals",),
        reword=with_wrong_hint,
    ),
)


def plan_jobs(workdir: Workdir, seed: int, device: str) -> Groups:
    def job(stage: str, run: str, flags: str) -> Job:
        return job_for(Step(stage, shlex.split(flags)), run, seed, workdir, device)

    stages = preparation(DEFAULT_TASK, workdir) or []
    groups = {
        "draw the sums": [
            Job("data", stage, ["--workdir", workdir.root, *flags]) for stage, *flags in stages
        ],
        "train": [job("train_adder", run, f"{flags} --validate-every 500") for run, flags in _TAUGHT.items()],
    }
    for name, (parent, steps, flags) in REWARDED.items():
        relatives = f"--from small-{parent} --reference small-{TEMPTED} --steps {steps}"
        groups[f"reward the model that {name}"] = [job("train_rl", f"small-{name}", f"{relatives} {flags}")]
    return groups
