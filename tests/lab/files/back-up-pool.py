"""A backup's own nodes, from `check` to `prune`, on pools that are no converted system.

Prints the question that they wait on, as JSON, and then exits with 4.
"""

import argparse
import asyncio
import sys
from collections import defaultdict
from types import SimpleNamespace as Fields
from unittest.mock import Mock

from steps.backup.nodes import NODES
from steps.backup.records import BackupState
from steps.backup.run import BackingUp
from steps.common.target import Target
from zinstall.engine.node import Waiting
from zinstall.model.event import Request
from zinstall.model.job import BackupJob, Original
from zinstall.model.machine import Machine
from zinstall.planner.backup.other_data import decided, other_data
from zinstall.system import zfs
from zinstall.system.host import Host


class WithoutBootPool(BackupJob):
    @property
    def tops(self):
        return defaultdict(str, super().tops)


async def run_nodes(options, question=None):
    top = Fields(role="rpool", name=options.replica)
    layout = Fields(
        pools=[top],
        root_pool=top,
        encryption="native",
        disks=[Mock(partition=lambda _: Fields(guid="0a1b2c3d"))],
    )
    original = Original(pools={"rpool": options.pool})
    job = WithoutBootPool.model_construct(layout=layout, replica_of=original)
    journal = Fields(job=job, layout=layout, private=None, current=Fields(question=question))
    events = Fields(emit=lambda event: event.text and print(event.text, file=sys.stderr))
    run = BackingUp(BackupState(Host()), journal, Request(answer=options.answer), events)
    run.machine, run.target = Machine(), Target(run.host, layout, ())
    if options.include:
        run.machine = await run.probe()
        found = other_data(run.machine, (), options.pool, options.replica)
        decisions = dict.fromkeys(options.include, "include")
        journal.job = job.but(replica_of=decided(original, found, {}, decisions))
        print("lacking:", *journal.job.lacking)
    children = (await zfs.list_names(run.host, "filesystem", options.pool))[1:]
    run.system = Fields(environment=Fields(root=children[0]))
    names = [node.name for node in NODES]
    try:
        for node in NODES[names.index("check") : names.index("export")]:
            if node.applies(run.job):
                await node.perform(run)
    except Waiting as waiting:
        if options.answer and not question:
            return await run_nodes(options, waiting.question)
        print(waiting.question.model_dump_json())
        return 4
    return 0


parser = argparse.ArgumentParser()
parser.add_argument("pool")
parser.add_argument("replica")
parser.add_argument("--include", action="append")
parser.add_argument("--answer")
sys.exit(asyncio.run(run_nodes(parser.parse_args())))
