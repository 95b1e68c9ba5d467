"""How a saved state differs from the present."""

from functools import partial
from pathlib import Path

from steps.environments.store import Store
from zinstall.model.environments import Comparison, FileChange, PackageChange, SavedState
from zinstall.planner.environments.states import NO_KERNEL
from zinstall.system.apt import unpacked_packages
from zinstall.system.host import Host
from zinstall.system.listing import list_tree
from zinstall.system.threads import Stop, in_thread
from zinstall.system.tree import Tree


async def compare(store: Store, state: SavedState) -> Comparison:
    host, files = store.host, []
    async with store.opened(state.path) as then, store.opened(store.name) as now:
        packages = await package_changes(host, then, now)
        files += await in_thread(partial(file_changes, host.path(then), host.path(now), ""))
    if state.why_not != NO_KERNEL:
        async with store.opened(state.path, 1) as then, store.opened(store.name, 1) as now:
            boots = host.path(then), host.path(now)
            files += await in_thread(partial(file_changes, *boots, "/boot"))
    files.sort(key=lambda file: file.path)
    return Comparison(name=state.name, packages=packages, files=tuple(files))


async def package_changes(host: Host, then: str, now: str) -> tuple[PackageChange, ...]:
    """Between two root folders. Nothing, if the database of one is broken."""
    before, after = await _packages(host, then), await _packages(host, now)
    return tuple(
        PackageChange(name=name, then=before.get(name), now=after.get(name))
        for name in sorted(before | after)
        if before and after and before.get(name) != after.get(name)
    )


async def _packages(host: Host, root: str) -> dict[str, str]:
    return await unpacked_packages(host, Tree(host.path(root)).path("/var/lib/dpkg"))


def file_changes(then: Path, now: Path, place: str, stop: Stop) -> list[FileChange]:
    before, changes = dict(list_tree(then, stop)), []
    for path, facts in list_tree(now, stop):
        if (earlier := before.pop(path, None)) != facts:
            changes.append(FileChange(change="changed" if earlier else "added", path=place + path))
    return changes + [FileChange(change="removed", path=place + path) for path in before]
