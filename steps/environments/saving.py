"""Taking, keeping and destroying saved states."""

import time

from steps.environments.store import Store
from zinstall.model import zfs_commands
from zinstall.model.environments import SavedState
from zinstall.model.errors import Refused
from zinstall.model.text import some_of
from zinstall.planner.environments import states
from zinstall.planner.environments.states import HOLD, KEPT_FOR_GOOD, Half, find_state
from zinstall.system import zfs
from zinstall.system.kernels import installed_kernels
from zinstall.system.runner import CommandFailed


async def take(store: Store, name: str | None) -> SavedState:
    async with store.locked():
        roots, boots = await store.halves()
        taken = {path.rpartition("@")[2] for path in (*roots, *boots)}
        if name is None:
            name = states.free_name(time.strftime("saved-%Y%m%d-%H%M%S"), taken)
        states.check_new_name(name, taken)
        root, boot = store.pair(path := f"{store.name}@{name}")
        kernels = [kernel.version for kernel in installed_kernels(store.system.tree)]
        # Without the kernel's label, it stays out of GRUB's menu, which could not start it.
        kernel = kernels[-1] if kernels and store.is_set_up else "-"
        labels = {states.WHY: states.BY_HAND, states.KERNEL: kernel}
        await store.run(zfs_commands.snapshot(boot, properties={states.WHY: states.BY_HAND}))
        try:
            await store.run(zfs_commands.snapshot(root, properties=labels))
        except CommandFailed:
            await store.run(zfs_commands.destroy(boot))
            raise
    await store.refresh_menu(path)
    return await store.with_kernel(find_state(await store.states(), path))


async def keep(store: Store, name: str, for_good: bool) -> None:
    async with store.locked():
        state = find_state(await store.states(), name)
        if not state.snapshot:
            root = store.pair(state.path)[0]
            marking = zfs_commands.set_properties(root, {KEPT_FOR_GOOD: "yes"})
            await store.run(marking if for_good else zfs_commands.inherit(root, KEPT_FOR_GOOD))
            return
        for half in store.pair(state.path):
            if (HOLD in await zfs.holds(store.host, half)) != for_good:
                await store.run(
                    (zfs_commands.hold if for_good else zfs_commands.release)(HOLD, half)
                )


async def destroy(store: Store, name: str, only_check: bool = False) -> list[str]:
    """The result names the snapshots that go along with an environment."""
    async with store.locked():
        halves = await store.halves()
        saved = store.states_of(*halves)
        state = find_state(saved, name)
        along = [path for half in halves for path in _own_snapshots(half, state.path)]
        _refuse_needed([state, *(other for other in saved if other.path in along)])
        await _refuse_entangled(store, state, halves)
        # With two heirs, the halves of the older snapshots would go separate ways.
        if (heir := _heir(halves[0], state.path)) and heir not in halves[1]:
            raise Refused(f"{heir} has no /boot, and is made from {name}. Destroy that first.")
        if not only_check:
            await _destroy_pair(store, state, halves)
    if not only_check:
        await store.refresh_menu()
    return [path.partition("@")[2] for path in dict.fromkeys(along)]


async def _destroy_pair(
    store: Store, state: SavedState, halves: tuple[dict[str, Half], ...]
) -> None:
    """The root last: while that is listed, the command can be repeated after a cut."""
    both = [*zip(store.parents, halves, strict=True)][::-1]
    for parent, half in both:
        if heir := _heir(half, state.path):
            await store.run(zfs_commands.promote(f"{parent}/{heir}"))
    for full in (f"{parent}/{state.path}" for parent, half in both if state.path in half):
        await store.run(zfs_commands.destroy(full, None if state.snapshot else "descendants"))


def _heir(half: dict[str, Half], environment: str) -> str | None:
    """Of its clones, the one from its latest snapshot, which can take over all that others need."""
    clones = {found.origin: path for path, found in half.items()}
    cloned = [path for path in half if path.startswith(f"{environment}@") and path in clones]
    return clones[cloned[-1]] if cloned else None


def _own_snapshots(half: dict[str, Half], environment: str) -> list[str]:
    """Those that no heir takes over."""
    taken = [path for path in half if path.startswith(f"{environment}@")]
    heir = _heir(half, environment)
    return taken[taken.index(half[heir].origin) + 1 :] if heir else taken


def _refuse_needed(going: list[SavedState]) -> None:
    for state in going:
        if state.running:
            raise Refused(f"{state.name} is running. Roll back to another, and reboot first.")
        if state.default or state.once:
            raise Refused(f"{state.name} is what the next boot starts. Roll back to another first.")
        if state.kept:
            freeing = f"zinstall snapshots keep --undo {state.name}"
            raise Refused(f"{state.name} is kept for good. `{freeing}` ends that.")


async def _refuse_entangled(
    store: Store, state: SavedState, halves: tuple[dict[str, Half], ...]
) -> None:
    fallback = store.start().fallback
    if state.path in (fallback, fallback.partition("@")[0]):
        raise Refused(f"The next boots may fall back to {fallback}. Reboot first.")
    for parent, half in zip(store.parents, halves, strict=True):
        own, full = {state.path, *_own_snapshots(half, state.path)}, f"{parent}/{state.path}"
        if state.path not in half:
            continue
        if held := [f"{parent}/{path}" for path in own if half[path].is_held]:
            raise Refused(f"{some_of(held)} has a hold, which `zfs holds` names.")
        rows = await zfs.list_columns(store.host, "all", "name,clones", full.partition("@")[0])
        cloned = {name: clones for name, clones in rows if clones not in ("", "-")}
        if users := [cloned[name] for path in own if (name := f"{parent}/{path}") in cloned]:
            raise Refused(f"{some_of(users)} is made from {state.name}. Destroy that first.")
        if below := [name for name, _ in rows if name.startswith(f"{full}/") and "@" not in name]:
            raise Refused(f"{some_of(below)} lies below it. Move that with `zfs rename` first.")
