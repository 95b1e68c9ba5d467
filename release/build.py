"""Builds the zipapp and the .deb: zinstall and its libraries, for every supported Python."""

import hashlib
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from release.deb import build_deb
from release.pythons import interpreter
from steps.common.install_self import as_zipapp

ROOT = Path(__file__).resolve().parents[1]
PYTHONS = ("3.11", "3.12", "3.13")
PACKAGES = ("zinstall", "screens", "steps", "assets")
DEBIANS_PYTHONS = ("3.11", "3.13")
# Large, and hardly imported.
_LEFT_AS_SOURCE = "/pygments/lexers/[^_]|/pydantic/v1/"
PLATFORMS = ("manylinux2014_x86_64", "manylinux_2_28_x86_64")


def libraries() -> Path:
    """One folder serves all versions, since compiled files carry the version in their name."""
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    pins = ROOT / "constraints.txt"
    recipe = needs, PYTHONS, pins.read_text(), [*map(interpreter, DEBIANS_PYTHONS)]
    key = hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]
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
        _add_bytecode(draft / "all")
        (draft / "all").rename(final)
        shutil.rmtree(draft)
    return final


def build(folder: Path) -> tuple[Path, Path]:
    archive = folder / "zinstall.pyz"
    with tempfile.TemporaryDirectory() as scratch:
        stage = _staged(Path(scratch, "stage"))
        folder.mkdir(exist_ok=True)
        package = build_deb(stage, folder)  # It compiles when it is installed.
        _add_bytecode(stage, *PACKAGES)
        draft = archive.with_suffix(".new")
        draft.write_bytes(as_zipapp(stage, with_bytecode=True))
        draft.chmod(0o755)
        return draft.replace(archive), package


def _add_bytecode(stage: Path, *packages: str) -> None:
    """Spares the first start after every boot from compiling. Unpacking loses the files' times."""
    for version in DEBIANS_PYTHONS:
        if not (python := interpreter(version)):
            print(f"Python {version} is not installed, so it gets no bytecode.", file=sys.stderr)
            continue
        options = ["-q", "-j0", "--invalidation-mode=unchecked-hash", "-x", _LEFT_AS_SOURCE]
        folders = [stage / package for package in packages] or [stage]
        compileall = [python, "-I", "-m", "compileall", *options, "-s", str(stage)]
        subprocess.run([*compileall, *folders], check=True)


def _staged(stage: Path) -> Path:
    shutil.copytree(libraries(), stage)
    for package in PACKAGES:
        shutil.copytree(
            ROOT / package, stage / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    shutil.copy(ROOT / "release/bootstrap.py", stage / "__main__.py")
    digest = hashlib.sha256()
    for path in sorted(p for p in stage.rglob("*") if p.is_file() and p.suffix != ".pyc"):
        digest.update(bytes(path.relative_to(stage)) + b"\0" + path.read_bytes())
    (stage / "build-id").write_text(digest.hexdigest()[:16])
    return stage


if __name__ == "__main__":
    for built in build(ROOT / "dist"):
        print(built.relative_to(ROOT))
