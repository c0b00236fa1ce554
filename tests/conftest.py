"""One small model is trained for the whole suite, by the same commands that a user types."""

import os
import shutil
from types import SimpleNamespace

from reasoning.core.device import pick_device
from reasoning.served import ollama as ollama_cli
from reasoning.served.back_ends import ollama_server

import pytest
import torch
from filelock import FileLock
from helpers import NARROW, SMALL_DATA, call
from hypothesis import settings
from playwright.sync_api import sync_playwright

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")
pick_device("cpu")  # before torch starts its threads, as in a stage's own process


SLOW_FIXTURES = {"trained", "untrained", "ollama", "browser"}
# These files start first, so that no core is left to finish one of them alone.
LONGEST = ("served", "examples", "reward_experiments", "testbench", "run_all", "installs")


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    first = {f"test_{name}": place for place, name in enumerate(LONGEST)}
    items.sort(key=lambda item: first.get(item.path.stem, len(first)))
    for item in items:
        if SLOW_FIXTURES & {*item.fixturenames}:
            item.add_marker("slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """A work folder with data in it. Tests only read it."""
    folder = tmp_path_factory.mktemp("drawn")
    call("adder_data", "--workdir", folder, *SMALL_DATA)
    return folder


@pytest.fixture(scope="session")
def trained(drawn, tmp_path_factory, worker_id):
    """A work folder with data and a narrow scratchpad model that can add. Tests only read it."""
    own = tmp_path_factory.getbasetemp()
    folder = (own if worker_id == "master" else own.parent) / "trained"  # one for all the workers
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            shutil.copytree(
                os.environ.get("TINY_ADDER_TRAINED", drawn), folder
            )  # such a folder, made earlier
            call("train_adder", "--workdir", folder, *NARROW)
    return folder


@pytest.fixture(scope="session")
def register(ollama):
    """Puts an export into Ollama with one thread: on a busy machine, two are far slower."""

    def create(name, modelfile):
        modelfile.write_text(f"{modelfile.read_text()}\nPARAMETER num_thread 1\n")
        ollama_cli.register(name, modelfile)

    return create


@pytest.fixture
def untrained(drawn, tmp_path, monkeypatch):
    """A private copy of `drawn`, as the current folder."""
    monkeypatch.chdir(shutil.copytree(drawn, tmp_path, dirs_exist_ok=True))
    return tmp_path


@pytest.fixture
def workdir(trained, tmp_path, monkeypatch):
    """A private copy of `trained`, as the current folder."""
    monkeypatch.chdir(shutil.copytree(trained, tmp_path, dirs_exist_ok=True))
    return tmp_path


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    """The address of a real Ollama, at which the `ollama` command is pointed too."""
    home = tmp_path_factory.mktemp("ollama")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))  # it makes a key there
        with ollama_server(home / "models") as url:
            patch.undo()
            patch.setenv("OLLAMA_HOST", url)
            yield url


@pytest.fixture
def jobs_in_this_process(monkeypatch):
    """The stage of each job that an experiment starts. None of them has to import torch again."""
    started = []

    def start(job, sharing, verbose):
        started.append(job.stage)
        call(job.stage, *job.flags)
        return SimpleNamespace(job=job, has_ended=True, returncode=0, outcome="done", seconds=0.0)

    monkeypatch.setattr("reasoning.experiments.runner._Process", start)
    return started


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:  # with no Chromium on the PATH, it looks for its own
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens a page, and at the end of the test requires that it raised no error and fetched nothing."""
    context, troubles = browser.new_context(), []

    def open_page(path, width=1100, height=800, unfold=True):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": height})
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", troubles.append)
        page.on(
            "request", lambda r: r.url == path.as_uri() or r.url.startswith("data:") or troubles.append(r)
        )
        page.goto(path.as_uri())
        if unfold:
            page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        return page

    yield open_page
    context.close()
    assert not troubles
