"""The stages of building the image, in their order."""

import asyncio
import contextlib
import os
import shutil
import time
from collections.abc import AsyncIterator
from pathlib import Path

from steps.convert.software import compiling
from steps.stick import medium, modules, own_copy, recipe
from steps.stick.mirror import find_mirror
from steps.stick.system import build_initramfs, furnish
from steps.stick.workshop import Debian, fetch_mmdebstrap
from zinstall.model.errors import Refused
from zinstall.model.progress import Progress, Report
from zinstall.model.sizes import GIB
from zinstall.model.text import duration_text, size_text
from zinstall.system.apt import installed_packages
from zinstall.system.confined import remove_tree
from zinstall.system.host import Host
from zinstall.system.kernels import installed_kernels
from zinstall.system.lock import try_lock

FOLDER = "/var/cache/zinstall/stick"
ROOM = 4 * GIB
_STAGES = 7


class _Stages:
    def __init__(self, report: Report) -> None:
        self._report, self._began = report, time.monotonic()
        self._number, self._title, self._detail = 0, "", ""

    def next(self, title: str) -> None:
        self._number, self._title, self._detail = self._number + 1, title, ""
        self._show()

    def detail(self, progress: Progress) -> None:
        self._detail = progress.activity

    def _show(self) -> None:
        words = f"{self._title}, {duration_text(time.monotonic() - self._began)} in all"
        self._report(Progress(activity=f"[{self._number}/{_STAGES}] {self._detail or words}"))

    async def tick(self) -> None:
        while True:
            await asyncio.sleep(compiling.TICK_SECONDS)
            self._show()


@contextlib.asynccontextmanager
async def built_image(host: Host, keys: str, report: Report) -> AsyncIterator[Path]:
    """The image is there for the length of the block."""
    folder = host.path(FOLDER)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if (lock := try_lock(folder / "lock")) is None:
        raise Refused("Another zinstall is building a rescue image.")
    work, stages = folder / "work", _Stages(report)
    try:
        remove_tree(work)
        _require_room(host, folder)
        work.mkdir()
        ticking = asyncio.create_task(stages.tick())
        try:
            image = await _build(host, work, keys, stages)
        finally:
            ticking.cancel()
        yield image
    finally:
        remove_tree(work)
        os.close(lock)


def _require_room(host: Host, folder: Path) -> None:
    if (free := shutil.disk_usage(folder).free) < ROOM:
        raise Refused(
            f"Building the image needs {size_text(ROOM)} in {FOLDER}, which has {size_text(free)}."
        )
    if os.statvfs(folder).f_flag & (os.ST_NODEV | os.ST_NOEXEC):
        raise Refused(
            f"{FOLDER} is mounted nodev or noexec, so Debian cannot be installed there. Bind a "
            "folder of another filesystem onto it."
        )
    if (spare := compiling.spare_memory(host)) is not None and spare < compiling.MEMORY_PER_JOB:
        needed = size_text(compiling.MEMORY_PER_JOB)
        raise Refused(f"Compiling ZFS needs {needed} of memory, and {size_text(spare)} is free.")


async def _build(host: Host, work: Path, keys: str, stages: _Stages) -> Path:
    stages.next("Setting up the tools")
    mirror = await find_mirror(host)
    library = await own_copy.complete_library(host, work / "library")
    mmdebstrap = await fetch_mmdebstrap(host, work / "mmdebstrap")
    workshop = Debian(host, work / "workshop")
    await workshop.bootstrap(mmdebstrap, mirror, recipe.WORKSHOP)
    workshop.prepare_for_apt(mirror)

    stages.next("Installing the rescue system")
    system = Debian(host, work / "system")
    await system.bootstrap(mmdebstrap, mirror, recipe.SYSTEM)
    system = Debian(host, system.folder.rename(workshop.folder / "system"))
    kernel = installed_kernels(system.tree)[-1].version
    packages = await installed_packages(host, ["zfsutils-linux"], str(system.folder))

    stages.next("Getting ZFS")
    kept = work.with_name("modules")
    built = await modules.compiled(
        workshop, kernel, packages["zfsutils-linux"], kept, stages.detail
    )
    key = modules.enrolled_key(host) or await modules.one_off_key(workshop)
    await modules.sign_into(system, workshop, kernel, built, key)

    stages.next("Setting up the rescue system")
    await own_copy.install_library(system, library)
    await furnish(system, mirror, key.certificate, keys)
    await build_initramfs(system, kernel)

    stages.next("Fetching what a conversion needs")
    await medium.add_packages(workshop)
    stages.next("Compressing the rescue system")
    await medium.add_system(workshop, system, kernel)
    stages.next("Making it bootable")
    return await medium.assemble(workshop)
