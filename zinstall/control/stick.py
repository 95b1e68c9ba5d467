"""Making a rescue image, or a stick with it."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from steps.common.tools import install
from zinstall.control.runs import RunControl, require_root
from zinstall.model.disk import Disk
from zinstall.model.errors import Refused
from zinstall.model.finding import Finding, blockers
from zinstall.model.progress import Progress, Report
from zinstall.planner.stick import is_unchanged, public_keys, stick_findings
from zinstall.planner.storage.topology import target_disk
from zinstall.system.textfile import read_text

KEYS_LIMIT = 64 * 1024
# mmdebstrap needs the whole of Perl, and only that has `prove`.
_TOOLS = {"prove": "perl", "sgdisk": "gdisk"}


def load_keys(paths: Sequence[str]) -> str:
    texts = ((read_text(path, "key file", KEYS_LIMIT), path) for path in paths)
    return "".join(f"{key}\n" for text, path in texts for key in public_keys(text, path))


class StickControl:
    def __init__(self, runs: RunControl) -> None:
        self._runs, self._host = runs, runs.host

    def missing_packages(self) -> list[str]:
        return [name for program, name in _TOOLS.items() if not self._host.has_program(program)]

    def require_debian(self) -> None:
        if not self._host.has_program("apt-get") or os.uname().machine != "x86_64":
            raise Refused("The image is built with Debian's tools. Build it on Debian for amd64.")

    async def findings(self, disk: Disk, consents: Collection[str]) -> tuple[Finding, ...]:
        """From a fresh look at the machine."""
        machine = await self._runs.probe()
        present = next((found for found in machine.disks if is_unchanged(disk, found)), None)
        if present is None:
            raise Refused(f"{disk.path} has been changed or swapped, so it is not erased.")
        return stick_findings(machine, present, await self._runs.known(), consents)

    async def save(self, path: str, keys: str, report: Report) -> None:
        from steps.stick import build, writing

        writing.require_place(Path(path))
        await self._prepare(report)
        async with build.built_image(self._host, keys, report) as image:
            await writing.save(image, Path(path), report)

    async def write(self, disk: Disk, keys: str, consents: Collection[str], report: Report) -> None:
        """The disk is erased only once the image is finished."""
        from steps.stick import build, writing

        await self._require_free(disk, consents)
        await self._runs.refuse_unlisted_work([target_disk(disk, ())])
        await self._prepare(report)
        async with build.built_image(self._host, keys, report) as image:
            await self._require_free(disk, consents)
            await writing.write_stick(self._host, image, disk, report)

    async def _require_free(self, disk: Disk, consents: Collection[str]) -> None:
        if stops := blockers(await self.findings(disk, consents)):
            raise Refused(f"{stops[0]} Nothing was erased.")

    async def _prepare(self, report: Report) -> None:
        require_root()
        self.require_debian()
        if missing := self.missing_packages():
            report(Progress(activity=f"Installing {' and '.join(missing)}"))
            await install(self._host, missing)
