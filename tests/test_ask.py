"""ask.py, on a checkpoint and on a served model."""

import io

from fake_server import Scripted, as_vllm, careless_adder
from helpers import call, read_json, refusal


def test_ask_shows_in_three_lines_that_the_answer_follows(workdir, capsys):
    call("ask", "472", "+", "38", "--thinking", "2+8+0=00|", "--out", "asked.json")
    assert capsys.readouterr().out.splitlines() == [
        "thinking  [[2+8+0=00|]]7+3+0=10|4+0+1=05",
        "answer    500",
        "Your thinking changed the answer from 510. The right answer is 510.",
    ]
    assert read_json("asked.json")["changed"] and "no token for 'x'" in refusal(
        "ask", "1+1", "--thinking", "x"
    )


def test_with_no_question_ask_goes_on_past_a_bad_one(workdir, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("hello\n\n12+34\n\n472+38\n2+8+0=10|\n"))
    call("ask")
    said = capsys.readouterr()
    assert (
        said.err.count("error: ") == 1
        and "answer    46\n" in said.out
        and "did not change the answer" in said.out
    )


def test_ask_edits_a_served_model_too(capsys):
    with as_vllm(Scripted(careless_adder)) as url:
        call("ask", "2+4", "--openai", url, "--thinking", "it is 9")
    assert capsys.readouterr().out.splitlines()[1:] == [
        "answer    9",
        "Your thinking changed the answer from 6.",
    ]
