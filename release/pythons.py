"""The Python interpreters that this machine has, or that conda-forge has."""

import asyncio
import hashlib
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import rattler
from rattler.package import BuildString

BUILD = Path(__file__).resolve().parents[1] / "build"
OLDEST_GLIBC = "2.28"


def interpreter(version: str) -> str | None:
    installed = Path.home().glob(f".pyenv/versions/{version}.*/bin/python")
    for candidate in filter(None, (*map(str, installed), shutil.which(f"python{version}"))):
        # A version manager's shim exists even for a version that it will not start.
        if subprocess.run([candidate, "-V"], capture_output=True, check=False).returncode == 0:
            return candidate
    return None


def from_conda_forge(packages: Sequence[str]) -> Path:
    """The folder into which they are installed."""
    folder = BUILD / f"conda-{hashlib.sha256(repr(packages).encode()).hexdigest()[:12]}"
    if not (folder / "complete").exists():
        asyncio.run(_install(packages, folder))
        (folder / "complete").touch()
    return folder


async def _install(packages: Sequence[str], folder: Path) -> None:
    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), BuildString("0")
        )
        for name, version in (("__glibc", OLDEST_GLIBC), ("__linux", "4.18"), ("__unix", "0"))
    ]
    records = await rattler.solve(
        ["conda-forge"], packages, platforms=["linux-64", "noarch"], virtual_packages=system
    )
    await rattler.install(records, folder, show_progress=False)
