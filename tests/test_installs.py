"""The ways in: the Makefile, a wheel and a git URL."""

import os
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from shutil import copy, copytree, ignore_patterns

from reasoning.experiments.catalogue import EXPERIMENTS

import pytest
from helpers import BRIEF, ROOT, SMALL_DATA, assert_the_next_steps_start_in_a_fresh_shell


def test_make_has_a_target_for_each_experiment_and_for_no_other():
    [listed] = re.findall(r"^EXPERIMENTS := (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert sorted(listed.split()) == sorted(EXPERIMENTS)


# Nothing is fetched. Each thread of rattler's loses its core just after it has handed over its result.
LATE_THREADS = """
import asyncio, runpy, sys, time, rattler

async def nothing(*arguments, **options):
    return []

def wake_and_wait(loop, wake=asyncio.SelectorEventLoop._write_to_self):
    wake(loop)
    time.sleep(0.005)

rattler.solve, asyncio.SelectorEventLoop._write_to_self = nothing, wake_and_wait
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_installing_a_server_ends_well_on_a_busy_machine(tmp_path):
    (tmp_path / "tests").mkdir()
    script = copy(ROOT / "tests/install_programs.py", tmp_path / "tests")
    command = [sys.executable, "-c", LATE_THREADS, script, "ollama"]
    subprocess.run(command, env=os.environ | {"PATH": ""}, check=True)
    assert (tmp_path / ".servers/ollama/conda-meta").is_dir()


def install(what, folder):
    """The site-packages of a new environment that holds it."""
    venv.create(folder)
    [packages] = folder.glob("lib/python*/site-packages")
    # Borrow torch and the rest. A folder named this way does not bring its editable installs along.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    flags = ("--quiet", "--no-deps", "--no-build-isolation", "--ignore-installed")
    subprocess.run([folder / "bin/python", "-m", "pip", "install", *flags, what], check=True)
    return packages


def code_in(folder):
    files = [folder / "model.py", *(folder / "reasoning").rglob("*.*")]
    return {path.relative_to(folder): path.read_bytes() for path in files if path.suffix != ".pyc"}


@pytest.mark.slow
def test_a_wheel_and_a_git_url_install_every_file_and_run_in_an_empty_folder_without_ollama(
    tmp_path, monkeypatch
):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    source, empty = tmp_path / "source", tmp_path / "empty"
    copytree(ROOT / "reasoning", source / "reasoning", ignore=ignore_patterns(".*", "__pycache__"))
    for name in ("model.py", "pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        copy(ROOT / name, source)
    git = ["git", "-C", source, "-c", "user.name=A", "-c", "user.email=a@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "All"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True)

    [wheel] = (source / "dist").glob("*.whl")
    from_git = install(f"git+{source.as_uri()}", tmp_path / "from-git")
    from_wheel = install(wheel, tmp_path / "from-wheel")
    assert code_in(from_git) == code_in(from_wheel) == code_in(source)  # so one of them may stand for both

    python = tmp_path / "from-git/bin/python"

    def run(*arguments):
        environment = os.environ | {"PATH": str(python.parent)}
        return subprocess.check_output([python, *map(str, arguments)], cwd=empty, env=environment, text=True)

    empty.mkdir()
    found = run("-c", "import importlib.util; print(importlib.util.find_spec('model').origin)")
    assert Path(found.strip()).parent == from_git
    run("-m", "reasoning.adder_data", *SMALL_DATA)
    printed = run("-m", "reasoning.run_all", *BRIEF, "--limit", 8)
    assert "Ollama is not installed" in printed and "ollama create tiny-adder -f Modelfile" in printed
    assert_the_next_steps_start_in_a_fresh_shell(empty, str(python))
    written = {"data", "checkpoints", "results", "tiny-adder.gguf", "Modelfile"}
    assert {path.name for path in empty.iterdir()} == written
