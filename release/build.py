"""Builds the zipapp, the single file and the .deb: zinstall with its libraries."""

import hashlib
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

from release.deb import build_deb
from release.pythons import interpreter
from release.single_file import single_file
from steps.common import packing
from steps.common.install_self import as_zipapp

ROOT = Path(__file__).resolve().parents[1]
DEBIANS_PYTHONS = ("3.11", "3.13")


class Release(NamedTuple):
    zipapp: Path
    single_file: Path
    package: Path


def libraries() -> Path:
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    pins = ROOT / "constraints.txt"
    recipe = needs, packing.PYTHONS, pins.read_text(), [*map(interpreter, DEBIANS_PYTHONS)]
    key = hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]
    final = ROOT / "build" / f"libraries-{key}"
    if not final.exists():
        draft = ROOT / "build/draft"
        shutil.rmtree(draft, ignore_errors=True)
        for python in packing.PYTHONS:
            fetching = packing.fetching(python, draft / python, [f"--constraint={pins}", *needs])
            subprocess.run(fetching.words, check=True)
        packing.merge((draft / python for python in packing.PYTHONS), draft / "all")
        _add_bytecode(draft / "all")
        (draft / "all").rename(final)
        shutil.rmtree(draft)
    return final


def build(folder: Path) -> Release:
    with tempfile.TemporaryDirectory() as scratch:
        stage = Path(shutil.copytree(libraries(), Path(scratch, "stage")))
        packing.add_zinstall(stage)
        folder.mkdir(exist_ok=True)
        package = build_deb(stage, folder)  # It compiles when it is installed.
        _add_bytecode(stage, *packing.PACKAGES)
        return Release(
            _write_program(folder / "zinstall.pyz", as_zipapp(stage, with_bytecode=True)),
            _write_program(folder / "zinstall", single_file(stage)),
            package,
        )


def _write_program(path: Path, content: bytes) -> Path:
    draft = path.with_suffix(".new")
    draft.write_bytes(content)
    draft.chmod(0o755)
    return draft.replace(path)


def _add_bytecode(stage: Path, *packages: str) -> None:
    """Spares the first start after every boot from compiling."""
    for version in DEBIANS_PYTHONS:
        if not (python := interpreter(version)):
            print(f"Python {version} is not installed, so it gets no bytecode.", file=sys.stderr)
            continue
        folders = [stage / package for package in packages] or [stage]
        subprocess.run([python, *packing.COMPILING, "-s", stage, *folders], check=True)


if __name__ == "__main__":
    for built in build(ROOT / "dist"):
        print(built.relative_to(ROOT))
