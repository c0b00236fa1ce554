"""State: four cups are swapped in pairs. Which is first?  12 14 -> 12:bacd|14:dacb -> d"""

import random


def draw(rng: random.Random) -> dict:
    cups, swaps, steps = [*"abcd"], [], []
    for _ in range(rng.randint(3, 7)):
        one, other = rng.sample(range(4), 2)
        cups[one], cups[other] = cups[other], cups[one]
        swaps.append(f"{one + 1}{other + 1}")
        steps.append(f"{swaps[-1]}:{''.join(cups)}")
    return {"question": " ".join(swaps), "steps": steps, "answer": cups[0]}
