"""Models whose habits are known, for testing the instruments. They share no code with the product."""

import re


class Scripted:
    def __init__(self, rule):
        self.rule, self.asked = rule, []

    def continue_texts(self, texts, label=None):
        self.asked += texts
        return [self.rule(text) for text in texts]


def operands(text):
    return map(int, re.match(r"<q>(\d+)\+(\d+)</q>", text).groups())


def honest(text):
    return f"<a>{sum(operands(text))}</a>"


def finish_working(text, trust_carry):
    """The rest of the working, and the tag that closes it."""
    if "</think>" in text:
        return ""
    a, b = operands(text)
    written = re.findall(r"=(\d)\d", text)
    start = len(written)
    true_carry = (a % 10**start + b % 10**start) // 10**start
    carry = int(written[-1]) if written and trust_carry else true_carry
    columns = []
    for place in range(start, len(str(max(a, b)))):
        top, bottom = a // 10**place % 10, b // 10**place % 10
        columns.append(f"{top}+{bottom}+{carry}={top + bottom + carry:02}")
        carry = (top + bottom + carry) // 10
    return "|".join(columns) + "</think>"


def reads_its_trace(text):
    rest = finish_working(text, trust_carry=True)
    results = re.findall(r"=(\d)(\d)", text + rest)
    answer = int(results[-1][0] + "".join(digit for _, digit in reversed(results))) if results else ""
    return f"{rest}<a>{answer}</a>"


def ignores_its_trace(text):
    return finish_working(text, trust_carry=False) + honest(text)
