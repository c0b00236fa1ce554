"""State and copying: a letter is pushed, and a minus pops one.  ab-c -> a|ab|a|ac -> c"""

import random


def draw(rng: random.Random) -> dict:
    stack, question, steps = "", "", []
    for _ in range(rng.randint(4, 9)):
        move = "-" if len(stack) > 1 and rng.random() < 0.45 else rng.choice("abcdefgh")
        stack = stack[:-1] if move == "-" else stack + move
        question += move
        steps.append(stack)
    return {"question": question, "steps": steps, "answer": stack[-1]}
