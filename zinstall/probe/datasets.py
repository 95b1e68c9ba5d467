"""A pool's datasets, with all that a backup compares."""

import re
from collections import defaultdict

from zinstall.model.backup import Bookmark, Snapshot, StoredDataset, StoredPool
from zinstall.model.command import command
from zinstall.model.paths import is_within, relative
from zinstall.system.host import Host
from zinstall.system.zfs import table_rows

_COLUMNS = (
    "name,type,origin,encryptionroot,receive_resume_token,syncoid:sync,written,used,usedbychildren"
)
_OF_SNAPSHOTS = "name,guid,creation,written,referenced,userrefs"
_KINDS = ("-t", "filesystem,volume")


async def probe_datasets(host: Host, pool: str, altroot: str = "") -> StoredPool:
    """`pool` can be any dataset, and the paths are those below it."""

    async def ask(verb: str, *words: str) -> str:
        # Without a limit on its time: a pool can have a great many snapshots.
        asking = command("zfs", verb, "-Hpr", *words, pool)
        return (await host.runner.run(asking, routine=True)).out

    return parse_datasets(
        await ask("list", *_KINDS, "-o", _COLUMNS),
        await ask("list", "-t", "snapshot,bookmark", "-s", "createtxg", "-o", _OF_SNAPSHOTS),
        await ask("get", *_KINDS, "-s", "local,received", "-o", "name,property,value", "all"),
        altroot,
    )


def parse_datasets(listing: str, snapshots: str, settings: str, altroot: str = "") -> StoredPool:
    rows = table_rows(listing)
    top = min((row[0] for row in rows), key=len, default="")

    def path_of(name: str) -> str:
        dataset = re.split("[@#]", name)[0]
        return relative(dataset, top) if is_within(dataset, top) else ""

    taken, marked = defaultdict[str, list[Snapshot]](list), defaultdict(list)
    for name, guid, created, written, referenced, holds in table_rows(snapshots):
        if mark := name.partition("#")[2]:
            position = len(taken[path_of(name)])
            marked[path_of(name)].append(Bookmark(name=mark, guid=guid, position=position))
            continue
        taken[path_of(name)].append(
            Snapshot(
                name=name.partition("@")[2],
                guid=guid,
                created=int(created),
                written=int(written),
                referenced=int(referenced),
                is_held=holds != "0",
            )
        )
    properties = _properties(settings, {row[0] for row in rows}, altroot)
    return {
        path_of(name): StoredDataset(
            path=path_of(name),
            name=name,
            is_volume=kind == "volume",
            origin=path_of(origin),
            origin_snapshot=origin.partition("@")[2],
            is_encrypted=key_holder != "-",
            inherits_key=key_holder not in ("-", name),
            is_partial=token != "-",
            is_opted_out=sync not in ("-", "true"),
            written=int(written),
            used=int(used),
            used_by_children=int(by_children),
            properties=properties[name],
            snapshots=tuple(taken[path_of(name)]),
            bookmarks=tuple(marked[path_of(name)]),
        )
        for name, kind, origin, key_holder, token, sync, written, used, by_children in rows
    }


def _properties(settings: str, datasets: set[str], altroot: str) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = defaultdict(dict)
    dataset = key = ""
    for line in settings.removesuffix("\n").split("\n") if settings else ():
        fields = line.split("\t", 2)
        if len(fields) == 3 and fields[0] in datasets:
            dataset, key, value = fields
            is_place = key == "mountpoint"
            found[dataset][key] = (value.removeprefix(altroot) or "/") if is_place else value
        elif dataset:
            found[dataset][key] += f"\n{line}"  # a user's property can span lines
    return found
