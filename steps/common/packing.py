"""zinstall with its libraries, in one folder that any supported Python can run."""

import hashlib
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

import zinstall
from zinstall.model.command import Command, command

PYTHONS = ("3.11", "3.12", "3.13", "3.14")
PACKAGES = ("zinstall", "screens", "steps", "assets")
SYSTEM_LIBRARY = "/usr/lib/zinstall"
LAUNCHER = (
    f'#!/usr/bin/python3 -I\nimport sys\n\nsys.path.insert(0, "{SYSTEM_LIBRARY}")\n'
    "from zinstall.cli import main\n\nmain()\n"
)
_PLATFORMS = ("manylinux2014_x86_64", "manylinux_2_28_x86_64")
# Large, and hardly imported.
_LEFT_AS_SOURCE = "/pygments/lexers/[^_]|/pydantic/v1/"
# Unpacking loses the files' times.
COMPILING = (
    *("-I", "-m", "compileall", "-q", "-j0"),
    *("--invalidation-mode=unchecked-hash", "-x", _LEFT_AS_SOURCE),
)


def own_library() -> Path:
    return Path(zinstall.__file__).parents[1]


def fetching(python: str, folder: Path, wanted: Iterable[str]) -> Command:
    return command(
        *(sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary=:all:"),
        *(f"--target={folder}", f"--python-version={python}"),
        *(f"--platform={name}" for name in _PLATFORMS),
        *wanted,
    )


def merge(fetched: Iterable[Path], folder: Path) -> None:
    """One folder serves all versions, since compiled files carry the version in their name."""
    for each in fetched:
        shutil.copytree(each, folder, dirs_exist_ok=True)
    shutil.rmtree(folder / "bin", ignore_errors=True)


def add_zinstall(folder: Path) -> None:
    """To a folder with the libraries."""
    for package in PACKAGES:
        shutil.copytree(
            own_library() / package, folder / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    shutil.copy(folder / "assets/bootstrap.py", folder / "__main__.py")
    digest = hashlib.sha256()
    for path in sorted(p for p in folder.rglob("*") if p.is_file() and p.suffix != ".pyc"):
        digest.update(bytes(path.relative_to(folder)) + b"\0" + path.read_bytes())
    (folder / "build-id").write_text(digest.hexdigest()[:16])
