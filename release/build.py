"""Builds the zipapp and the .deb: zinstall and its libraries, for every supported Python."""

import hashlib
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipapp
from pathlib import Path

from release.deb import build_deb

ROOT = Path(__file__).resolve().parents[1]
PYTHONS = ("3.11", "3.12", "3.13")
PACKAGES = ("zinstall", "screens", "steps", "assets")
PLATFORMS = ("manylinux2014_x86_64", "manylinux_2_28_x86_64")


def libraries() -> Path:
    """One folder serves all versions, since compiled files carry the version in their name."""
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    pins = ROOT / "constraints.txt"
    key = hashlib.sha256(repr((needs, PYTHONS, pins.read_text())).encode()).hexdigest()[:12]
    final = ROOT / "build" / f"libraries-{key}"
    if not final.exists():
        draft = ROOT / "build/draft"
        shutil.rmtree(draft, ignore_errors=True)
        for python in PYTHONS:
            pip = [
                sys.executable,
                "-m",
                "pip",
                "install",
                "--quiet",
                "--no-compile",
                "--only-binary=:all:",
            ]
            pip += [
                f"--target={draft / python}",
                f"--python-version={python}",
                f"--constraint={pins}",
            ]
            subprocess.run(
                [*pip, *(f"--platform={name}" for name in PLATFORMS), *needs], check=True
            )
            shutil.copytree(draft / python, draft / "all", dirs_exist_ok=True)
        shutil.rmtree(draft / "all/bin", ignore_errors=True)
        (draft / "all").rename(final)
        shutil.rmtree(draft)
    return final


def build(folder: Path) -> tuple[Path, Path]:
    archive = folder / "zinstall.pyz"
    with tempfile.TemporaryDirectory() as scratch:
        stage = _staged(Path(scratch, "stage"))
        folder.mkdir(exist_ok=True)
        draft = archive.with_suffix(".new")
        zipapp.create_archive(stage, draft, interpreter="/usr/bin/env python3", compressed=True)
        return draft.replace(archive), build_deb(stage, folder)


def _staged(stage: Path) -> Path:
    shutil.copytree(libraries(), stage)
    for package in PACKAGES:
        shutil.copytree(
            ROOT / package, stage / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    shutil.copy(ROOT / "release/bootstrap.py", stage / "__main__.py")
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, stage.rglob("*"))):
        digest.update(bytes(path.relative_to(stage)) + b"\0" + path.read_bytes())
    (stage / "build-id").write_text(digest.hexdigest()[:16])
    return stage


if __name__ == "__main__":
    for built in build(ROOT / "dist"):
        print(built.relative_to(ROOT))
