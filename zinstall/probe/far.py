"""What another machine has, and allows, where backups are to go."""

import re

from zinstall.model.backup import TAG
from zinstall.model.errors import Refused
from zinstall.model.far import PERMISSIONS, FarFacts, FarSide
from zinstall.model.job import far_tops
from zinstall.model.text import shortened
from zinstall.system import zfs
from zinstall.system.host import Host
from zinstall.system.runner import NOT_FOUND


async def probe_far(there: Host, far: FarSide) -> FarFacts:
    identity = await there.query("id")
    if not (account := re.fullmatch(r"uid=(\d+)\((.*?)\) .*\n", identity)):
        raise Refused(
            f"The login on {far.host} prints text of its own, which would spoil every stream: "
            f"{shortened(identity.strip())}"
        )
    columns = f"name,available,{TAG}"
    listing = await there.attempt("zfs", "list", "-Hpd1", "-o", columns, far.dataset)
    if listing.status == NOT_FOUND:
        raise Refused(f"{far.host} has no ZFS.")
    if not listing.ok and "does not exist" not in listing.err:
        raise Refused(f"ZFS on {far.host} does not answer {account[2]}: {listing.err.strip()}")
    if not listing.ok:
        return FarFacts(user=account[2], has_dataset=False)
    rows = {name: rest for name, *rest in zfs.table_rows(listing.out)}
    tags = {rows[top][1].strip("-") for top in far_tops(far).values() if top in rows}
    allowed = "" if account[1] == "0" else await there.query("zfs", "allow", far.dataset)
    return FarFacts(
        user=account[2],
        has_dataset=True,
        pool_guid=await zfs.pool_property(there, far.pool, "guid"),
        available=int(rows[far.dataset][0]),
        lacking=() if account[1] == "0" else lacking_permissions(allowed, identity, far.dataset),
        tag=(tags.pop() if len(tags) == 1 else "") if tags else None,
    )


def lacking_permissions(allowed: str, identity: str, dataset: str) -> tuple[str, ...]:
    """From the output of `zfs allow` and `id`. ZFS has no way to ask whether one is held."""
    user, *groups = re.findall(r"\((.*?)\)", identity)
    own = {f"user {user}", "everyone", *(f"group {group}" for group in groups)}
    sets, on_it, below_it = dict[str, list[str]](), set[str](), set[str]()
    place = heading = ""
    for line in allowed.splitlines():
        if found := re.fullmatch(r"---- Permissions on (.*?) ?-*", line):
            place = found[1]
        elif not line.startswith("\t"):
            heading = line
        elif (grant := line.strip().rpartition(" "))[0].startswith("@"):
            sets[grant[0]] = grant[2].split(",")
        elif grant[0] in own:
            names, descends = grant[2].split(","), "Descendent" in heading
            on_it.update(names * ("Local" in heading if place == dataset else descends))
            below_it.update(names * descends)
    for held in (on_it, below_it):
        while more := {name for each in held for name in sets.get(each, ())} - held:
            held |= more
    return tuple(name for name in PERMISSIONS.split(",") if name not in on_it & below_it)
