"""LVM's volume groups, without a change to their metadata."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from zinstall.system.host import Host
from zinstall.system.runner import Result

_WRITES_NOTHING = ("global/metadata_read_only=1", "backup/backup=0", "backup/archive=0")


@dataclass(frozen=True)
class Volume:
    name: str
    attributes: str
    """lv_attr, which lvs(8) explains."""

    @property
    def is_plain(self) -> bool:
        """RAID, thin, cached and snapshot volumes write records of their own, even read-only."""
        return self.attributes[0] == self.attributes[6] == "-"

    @property
    def can_be_read_only(self) -> bool:
        """A thin pool, a cache or VDO does not start on metadata that it cannot write."""
        return self.attributes[6] not in "tCv"

    @property
    def is_active(self) -> bool:
        return self.attributes[4] != "-"

    @property
    def is_waiting(self) -> bool:
        """Whether activating its group would activate it. Hidden ones are in brackets."""
        return not self.is_active and self.attributes[9] != "k" and not self.name.startswith("[")


@dataclass(frozen=True)
class Group:
    name: str
    devices: tuple[str, ...]
    volumes: tuple[Volume, ...]


def _config(hidden: Sequence[str], *settings: str) -> str:
    rejected = json.dumps([f"r|^{re.escape(path)}$|" for path in hidden])
    hiding = [f"devices/global_filter={rejected}"] if hidden else []
    return " ".join((*_WRITES_NOTHING, 'devices/hints="none"', *hiding, *settings))


async def groups(host: Host, hidden: Sequence[str]) -> list[Group]:
    """`hidden` are devices for LVM to pass over."""

    async def rows(columns: str, *report: str) -> list[list[str]]:
        options = ("--config", _config(hidden), "--noheadings", "--options", f"vg_uuid,{columns}")
        listing = await host.attempt("lvm", *report, *options)
        return [row for row in map(str.split, listing.out.splitlines()) if len(row) == 3]

    devices, volumes = (
        await rows("vg_name,pv_name", "pvs"),
        await rows("lv_name,lv_attr", "lvs", "--all"),
    )
    return [
        Group(
            name,
            tuple(device for owner, _, device in devices if owner == uuid),
            tuple(Volume(*volume) for owner, *volume in volumes if owner == uuid),
        )
        for uuid, name in dict.fromkeys((uuid, name) for uuid, name, _ in devices)
    ]


async def activate(
    host: Host, group: Group, only: Sequence[Volume], hidden: Sequence[str], read_only: bool
) -> Result:
    """The whole group, unless `only` names some. Read-only, any but plain ones need an overlay."""
    frozen = [
        f"{group.name}/{volume.name}"
        for volume in group.volumes
        if volume.is_waiting and volume.can_be_read_only
    ]
    mode = [f"activation/read_only_volume_list={json.dumps(frozen)}"] if read_only else []
    return await host.attempt(
        *("lvm", "lvchange" if only else "vgchange", "--config", _config(hidden, *mode)),
        *("--activate", "y", "--monitor", "n", "--poll", "n"),
        *([f"{group.name}/{volume.name}" for volume in only] or [group.name]),
    )
