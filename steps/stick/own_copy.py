"""Putting zinstall on the stick, however this one was installed."""

import importlib.metadata
import importlib.util
import re
import shutil
import zipfile
from pathlib import Path

from steps.common import packing
from steps.stick.workshop import Debian
from zinstall.model.errors import Refused
from zinstall.system.host import Host


async def complete_library(host: Host, scratch: Path) -> Path:
    """One that pip installed has libraries for its own Python only, so the others are fetched."""
    if (packing.own_library() / "build-id").exists():
        return packing.own_library()
    if not importlib.util.find_spec("pip"):
        raise Refused(
            "This zinstall was installed without pip, and so cannot fetch its libraries for the "
            "stick. Build the image with zinstall.pyz, the single file or the .deb."
        )
    fetched = {python: scratch / python for python in packing.PYTHONS}
    for python, folder in fetched.items():
        await host.runner.run(packing.fetching(python, folder, _requirements()))
    packing.merge(fetched.values(), library := scratch / "all")
    packing.add_zinstall(library)
    return library


def _requirements() -> list[str]:
    needs = (need for need in importlib.metadata.requires("zinstall") or () if "extra" not in need)
    names = (re.split(r"[^\w.-]", need)[0] for need in needs)
    return [f"{name}=={importlib.metadata.version(name)}" for name in names]


async def install_library(system: Debian, library: Path) -> None:
    folder = system.tree.path(packing.SYSTEM_LIBRARY)
    shutil.copytree(library, folder, ignore=shutil.ignore_patterns("__pycache__"))
    # A zipapp can be put together again, and the room is needed.
    if zipfile.is_zipfile(original := folder / "original"):
        original.unlink()
    folder.chmod(0o755)
    system.tree.write("/usr/bin/zinstall", packing.LAUNCHER, 0o755)
    await system.run("python3", *packing.COMPILING, packing.SYSTEM_LIBRARY)
