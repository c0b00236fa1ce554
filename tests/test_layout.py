"""The rules that keep the code in order."""

import ast
import importlib.metadata
import subprocess
import sys

import pytest
from helpers import ROOT, call

PACKAGE = ROOT / "reasoning"
STAGES = sorted(path.stem for path in PACKAGE.glob("*.py") if '"__main__"' in path.read_text())
HEIGHTS = {"tasks": 0, "lm": 1, "servers": 2, "probes": 3, "page": 4}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


def test_imports_point_one_way_and_no_one_imports_a_stage():
    checked = 0
    for path in PACKAGE.rglob("*.py"):
        for part in (name[1] for name in imports(path) if name[0] == "reasoning"):
            assert part not in STAGES, path
            if part in HEIGHTS and path.parent.name in HEIGHTS and part != path.parent.name:
                assert HEIGHTS[part] < HEIGHTS[path.parent.name], path
                checked += 1
    assert checked


def test_the_model_needs_only_torch_and_the_tasks_do_without():
    assert {name[0] for name in imports(ROOT / "model.py")} - sys.stdlib_module_names == {"torch"}
    assert not {"torch", "model"} & {name[0] for path in PACKAGE.glob("tasks/*.py") for name in imports(path)}


def test_no_name_beside_a_script_shadows_another_module():
    names = {path.stem for path in PACKAGE.iterdir() if not path.name.startswith("_")}
    assert not names & {*sys.stdlib_module_names, *importlib.metadata.packages_distributions()}


def test_training_evaluation_and_benchmarks_do_not_import_gguf():
    modules = "reasoning.train_adder, reasoning.eval_adder, reasoning.faithfulness, benchmarks.time_to_target"
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"], cwd=ROOT
    )
    assert b"torch" in loaded.split() and b"gguf" not in loaded.split()


def test_the_page_is_made_without_torch():
    script = "import sys, reasoning.report, reasoning.compare, reasoning.study; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT).split()
    assert b"matplotlib" in loaded and b"torch" not in loaded


@pytest.mark.parametrize("stage", STAGES)
def test_help_opens_with_an_example(stage, capsys):
    with pytest.raises(SystemExit):
        call(stage, "--help")
    assert capsys.readouterr().out.startswith(f"python reasoning/{stage}.py")
