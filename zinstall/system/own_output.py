"""Where this process's output ends up: by redirection, through `sudo` and `tee`, or in `script`."""

import contextlib
import re
from collections.abc import Iterator

from zinstall.system.host import Host
from zinstall.system.processes import Descriptor, descriptors, link_of, pids

_RECORDERS = ("script",)


def output_files(host: Host) -> list[str]:
    pending: list[Descriptor] = []
    for pid in _lineage(host):
        files = descriptors(host, pid)
        records = host.read(f"/proc/{pid}/comm").strip() in _RECORDERS
        pending += [file for number, file in files.items() if number in (1, 2) or records]
    found = set()
    while pending:
        if (file := pending.pop()).is_writable and file.name not in found:
            found.add(file.name)
            if file.name.startswith("pipe:"):
                readers = (pid for pid in pids(host) if link_of(host, pid, "fd/0") == file.name)
                pending += [each for pid in readers for each in descriptors(host, pid).values()]
    return sorted(name for name in found if name.startswith("/") and host.path(name).is_file())


def _lineage(host: Host) -> Iterator[str]:
    pid = "self"
    with contextlib.suppress(OSError):
        while parent := re.search(r"^PPid:\s*([1-9]\d*)", host.read(f"/proc/{pid}/status"), re.M):
            yield pid
            pid = parent[1]
