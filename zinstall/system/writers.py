"""Who has files open for writing."""

import contextlib
from collections.abc import Sequence

from zinstall.model.machine import Mount
from zinstall.model.units import Writer
from zinstall.system.host import Host
from zinstall.system.open_files import OpenNames
from zinstall.system.processes import pids, process_name


def find_writers(host: Host, mounts: Sequence[Mount]) -> list[Writer]:
    """The processes and loop devices that can write to plain files in `mounts`."""
    names, found = OpenNames(host, mounts), []
    for pid in pids(host):
        with contextlib.suppress(OSError):
            if paths := {*names.open_in(pid), *names.mapped_in(pid)}:
                found.append(
                    Writer(name=process_name(host, pid), paths=tuple(sorted(paths)), pid=pid)
                )
    for device in sorted(path.name for path in host.path("/sys/block").glob("loop*")):
        with contextlib.suppress(OSError):
            image = host.read(f"/sys/block/{device}/loop/backing_file").removesuffix("\n")
            if image and host.read(f"/sys/block/{device}/ro").strip() == "0":
                images = tuple(sorted(set(names.of_image(image))))
                found.append(Writer(name=f"the loop device /dev/{device}", paths=images))
    return [writer for writer in found if writer.paths]
