"""Copying with a gap: take out the least digit, again and again.  3141 -> 1:341|1:34|3:4|4: -> 1134"""

import random


def draw(rng: random.Random) -> dict:
    rest = question = "".join(rng.choices("0123456789", k=rng.randint(3, 7)))
    steps = []
    for least in sorted(question):
        rest = rest.replace(least, "", 1)
        steps.append(f"{least}:{rest}")
    return {"question": question, "steps": steps, "answer": "".join(sorted(question))}
