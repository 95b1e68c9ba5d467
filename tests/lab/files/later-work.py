"""Prints why a wipe would spare the pool `made`, which stands for a converted system's."""

import asyncio
import sys
from types import SimpleNamespace as Fields

from steps.common.target import Target
from steps.convert.later_work import sign_of_work
from zinstall.system import zfs
from zinstall.system.host import Host


async def main():
    host, pool, places = Host(), Fields(name="made"), {"/": "made/root", "/home": "made/home"}
    layout = Fields(
        pools=[pool],
        root_pool=pool,
        datasets=[Fields(name=name) for name in places.values()],
        mounted_datasets=places,
    )
    target, guids = (
        Target(host, layout, ()),
        {"made": await zfs.pool_property(host, "made", "guid")},
    )
    if "--drop-install" in sys.argv:
        await target.destroy_snapshots("install")
    print(await sign_of_work(host, target, Fields(layout=layout, pool_guids=guids)))


asyncio.run(main())
