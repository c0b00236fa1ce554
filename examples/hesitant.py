r"""Which digit is the largest? A task file with a reward of its own, which breaks a habit.

    python reasoning/train_adder.py --task examples/hesitant.py --steps 300
    python reasoning/train_rl.py --from hesitant --run fluent --task examples/hesitant.py \
        --reward answer=1 um=-0.5

    <q>3817</q><think>um|3|8|8|8</think><a>8</a>

Seven texts in ten begin with "um". The other three matter: reward can only choose among what the model tries.
"""

import random
from itertools import accumulate


def draw(rng: random.Random) -> dict:
    digits = rng.choices("0123456789", k=4)
    steps = ["um"] * (rng.random() < 0.7) + list(accumulate(digits, max))
    return {"question": "".join(digits), "steps": steps, "answer": max(digits)}


def um(problem: dict, reply: dict) -> int:
    return reply["thinking"].count("um")


rewards = {"um": um}
