"""Keys belong to encryption roots, and each is tried with everything that is known."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence

from steps.recover.run import Recovery, RepeatedNode
from zinstall.engine.node import PassphraseNeeded
from zinstall.model import zfs_commands
from zinstall.model.layout import LABEL_PREFIX
from zinstall.model.paths import RUNTIME_FOLDER
from zinstall.model.recovery import FoundDataset
from zinstall.system import block, luks, zfs
from zinstall.system.mounts import mounted
from zinstall.system.tree import Tree

_KEYSTORE = f"{LABEL_PREFIX}keystore"
_KEYSTORE_AT = f"{RUNTIME_FOLDER}/keystore"
_LINK_SECONDS = 20


class Keys(RepeatedNode):
    name = "keys"
    title = "Load the keys"

    async def perform(self, run: Recovery) -> None:
        await load_keys(run)
        if any("/run/keystore/" in dataset.key_location for dataset in await locked_roots(run)):
            async with _keystore(run) as files:
                await load_keys(run, files)
        datasets = {dataset.name: dataset for dataset in await run.opened.datasets()}
        needed = datasets[run.opening.root or run.opening.pools[0].name]
        if needed.is_locked:
            raise PassphraseNeeded(locked_text(run, datasets[needed.encryption_root]))


def locked_text(run: Recovery, root: FoundDataset) -> str:
    if root.key_format == "passphrase" or "/run/keystore/" in root.key_location:
        return f"{root.name} is encrypted, and {run.passphrase_trouble}."
    return f"{root.name} is encrypted with the key in {root.key_location}. Use --key-file."


async def locked_roots(run: Recovery) -> list[FoundDataset]:
    datasets = await run.opened.datasets("filesystem,volume")
    return [d for d in datasets if d.is_locked and d.encryption_root == d.name]


async def load_keys(run: Recovery, files: Sequence[str] = (), tree: Tree | None = None) -> None:
    """With `tree`, a key file is also looked for where the recovered system keeps it."""
    for root in await locked_roots(run):
        paths = [*run.opening.options.key_files, *files]
        if tree and root.key_location.startswith("file://"):
            own = tree.path(root.key_location.removeprefix("file://"))
            paths += [str(own)] if own.is_file() else []
        # Always with -L: the dataset's own keylocation would name a file or server of this host.
        tries = [(f"file://{path}", b"") for path in paths]
        if root.key_format != "raw":
            tries += [("prompt", luks.as_typed(p)) for p in run.request.source_passphrases]
        for location, typed in tries:
            loading = zfs_commands.load_key(run.opening.here(root.name), location)
            if (await run.host.runner.run(loading, stdin=typed, ok=None)).ok:
                break


@contextlib.asynccontextmanager
async def _keystore(run: Recovery) -> AsyncIterator[list[str]]:
    """Ubuntu keeps the pool's key in a file, in LUKS, on a volume of the pool."""
    host, pool = run.host, run.opening.pools[0].alias
    device = f"/dev/zvol/{pool}/keystore"
    is_there = f"{pool}/keystore" in await zfs.list_names(host, "volume", pool)
    for _ in range(_LINK_SECONDS * is_there):
        await block.settle(host)
        if host.path(device).exists():
            break
        await asyncio.sleep(1)
    await luks.close_volume(host, _KEYSTORE)
    keys = map(luks.as_typed, run.request.source_passphrases)
    if not is_there or not await luks.open_volume(host, device, _KEYSTORE, keys, read_only=True):
        yield []
        return
    try:
        async with mounted(host, f"/dev/mapper/{_KEYSTORE}", _KEYSTORE_AT, "-o", "ro,noload"):
            yield [str(path) for path in host.path(_KEYSTORE_AT).iterdir() if path.is_file()]
    finally:
        await luks.close_volume(host, _KEYSTORE)
