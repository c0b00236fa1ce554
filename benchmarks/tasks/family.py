"""Look-ups of whole words: who is at the top?  Ann>Bo,Cy>Ann;Bo -> Ann>Bo|Cy>Ann -> Cy"""

import random
from itertools import pairwise

NAMES = ("Ann", "Bo", "Cy", "Dee", "Ed", "Flo", "Gus", "Hal", "Ivy", "Jo", "Kim", "Lou")


def draw(rng: random.Random) -> dict:
    names, length = rng.sample(NAMES, 7), rng.randint(2, 5)
    lines = names[:length], names[length:]
    steps, others = ([f"{above}>{below}" for below, above in pairwise(line)] for line in lines)
    facts = rng.sample(steps + others, len(steps + others))
    return {"question": f"{','.join(facts)};{names[0]}", "steps": steps, "answer": lines[0][-1]}
