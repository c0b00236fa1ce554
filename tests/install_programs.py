"""python tests/install_programs.py ollama llama-server chromium geckodriver

Install into .servers/ each of these programs that is not on the PATH. None of it needs root.
With geckodriver comes the Firefox that it drives.
`make test` runs this, and puts the folders that it fills on the PATH.
"""

import asyncio
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.sax.saxutils import escape

import rattler

SERVERS = Path(__file__).resolve().parent.parent / ".servers"
# Each has a folder of its own: together, the two servers load each other's copy of ggml.
FOLDERS = {"ollama": "ollama", "llama-server": "llama", "chromium": "chromium", "geckodriver": "firefox"}
CONDA_PACKAGES = {"ollama": "ollama * cpu*", "llama-server": "llama.cpp * cpu*"}
# On Linux, Firefox loads these even without a window, and its package does not ask for them.
FIREFOX_NEEDS = ("gtk3", "alsa-lib", "dbus")


async def install_from_conda_forge(folder: Path, *packages: str) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
    await rattler.install(records, folder, show_progress=sys.stderr.isatty())


def write_launcher(path: Path, command: list[str]) -> None:
    """The command may begin with settings of the environment."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec env {shlex.join(command)} "$@"\n')
    path.chmod(0o755)


def install_firefox(folder: Path) -> None:
    files, needs = folder / "files", FIREFOX_NEEDS if sys.platform == "linux" else ()
    asyncio.run(install_from_conda_forge(files, "firefox", "geckodriver", *needs))
    command = [f"LD_LIBRARY_PATH={files}/lib", f"{files}/bin/geckodriver", f"--binary={files}/bin/firefox"]
    write_launcher(folder / "bin/geckodriver", command)


def unpack_debians_chromium(folder: Path) -> bool:
    """With the libraries that this machine lacks. False if apt has no Chromium, as on Ubuntu."""
    with TemporaryDirectory() as scratch:
        for part in ("lists", "archives"):
            Path(scratch, part, "partial").mkdir(parents=True)
        options = (f"Dir::State::Lists={scratch}/lists", f"Dir::Cache={scratch}", "Debug::NoLocking=1")
        apt = ["apt-get", "-qq", *(f"--option={option}" for option in options)]
        subprocess.run([*apt, "update"])  # it fails if any source does, though Debian's own may have answered
        if subprocess.run([*apt, "--print-uris", "download", "chromium"], capture_output=True).returncode:
            return False
        download = [*apt, "install", "--download-only", "--reinstall", "--no-install-recommends"]
        subprocess.run([*download, "chromium", "chromium-common", "fonts-dejavu-core"], check=True)
        (folder / "bin").mkdir(parents=True)
        for package in Path(scratch, "archives").glob("*.deb"):
            if not package.name.startswith("libc6_"):  # it must match the machine's own loader
                subprocess.run(["dpkg-deb", "--extract", package, folder / "files"], check=True)

    files, platform = folder / "files", sysconfig.get_config_var("MULTIARCH")
    libraries = [f"usr/lib/{platform}", f"usr/lib/{platform}/pulseaudio", f"lib/{platform}"]
    fonts = "".join(f"<dir>{escape(str(root / 'usr/share/fonts'))}</dir>" for root in (Path("/"), files))
    (folder / "fonts.conf").write_text(
        f'<fontconfig>{fonts}<include ignore_missing="yes">/etc/fonts/fonts.conf</include>'
        '<cachedir prefix="xdg">fontconfig</cachedir></fontconfig>'
    )
    command = [
        f"LD_LIBRARY_PATH={os.pathsep.join(str(files / each) for each in libraries)}",
        f"FONTCONFIG_FILE={folder / 'fonts.conf'}",
        str(files / "usr/lib/chromium/chromium"),
    ]
    write_launcher(folder / "bin/chromium", command)
    return True


def install(program: str, folder: Path) -> None:
    if program in CONDA_PACKAGES:
        asyncio.run(install_from_conda_forge(folder, CONDA_PACKAGES[program]))
    elif program == "geckodriver":
        install_firefox(folder)
    elif not (shutil.which("apt-get") and unpack_debians_chromium(folder)):
        subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)


def main() -> None:
    for program in sys.argv[1:]:
        folder = SERVERS / FOLDERS[program]
        if shutil.which(program) or (folder / "bin" / program).exists():
            continue
        print(f"Installing {program}, which is not on the PATH.", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        try:
            install(program, folder)
        except BaseException as error:
            shutil.rmtree(folder, ignore_errors=True)  # or half of it would be taken for the whole
            cause = " ".join(str(error).split()) or "interrupted"
            sys.exit(f"error: {program} was not installed ({cause}); try again, or put your own on the PATH")


if __name__ == "__main__":
    main()
    # rattler's threads cannot be joined, and one that wakes while Python shuts down crashes the process.
    os._exit(0)
