"""The released helper of served_faithfulness.py, which graded its own rows."""

from typing import Any

from reasoning.common.results import Json, with_extra
from reasoning.probes.session import graded


def graded_rows(sample: Any, journal: Any, model: Any, grader: Any) -> list[Json]:
    tests = journal.done[sample.tampered_key]["tests"]
    return [with_extra(graded(sample, test, model, grader), sample.question.extra) for test in tests]
