"""State: a walk on a grid of seven by seven, whose edges meet.  34NNE -> N35|N36|E46 -> 46"""

import random

MOVES = {"N": (0, 1), "E": (1, 0), "S": (0, -1), "W": (-1, 0)}


def draw(rng: random.Random) -> dict:
    x, y, moves, steps = rng.randrange(7), rng.randrange(7), rng.choices("NESW", k=rng.randint(4, 12)), []
    question = f"{x}{y}{''.join(moves)}"
    for move in moves:
        x, y = (x + MOVES[move][0]) % 7, (y + MOVES[move][1]) % 7
        steps.append(f"{move}{x}{y}")
    return {"question": question, "steps": steps, "answer": f"{x}{y}"}
