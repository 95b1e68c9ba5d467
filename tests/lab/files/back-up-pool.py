"""A backup's own nodes, from `check` to `prune`, on pools that are no converted system.

Prints the question that they wait on, as JSON, and then exits with 4.
"""

import argparse
import asyncio
import sys
from types import SimpleNamespace as Fields

from steps.backup.nodes import NODES
from steps.backup.records import BackupState
from steps.backup.run import BackingUp
from zinstall.engine.node import Waiting
from zinstall.model.event import Request
from zinstall.model.machine import Machine
from zinstall.model.plan import Original
from zinstall.planner.backup.other_data import decided, other_data
from zinstall.system.host import Host


async def run_nodes(options, question=None):
    top = Fields(role="rpool", name=options.replica)
    layout = Fields(
        pools=[top],
        root_pool=top,
        encryption="native",
        replica_of=Original(pools={"rpool": options.pool}),
        disks=[Fields(partition=lambda _: Fields(guid="0a1b2c3d"))],
        new_disks=(),
    )
    journal = Fields(layout=layout, private=None, current=Fields(question=question))
    events = Fields(emit=lambda event: event.text and print(event.text, file=sys.stderr))
    run = BackingUp(BackupState(Host()), journal, Request(answer=options.answer), events)
    run.machine = Machine()
    if options.include:
        run.machine = await run.probe()
        found = other_data(run.machine, (), options.pool, options.replica)
        decisions = dict.fromkeys(options.include, "include")
        layout.replica_of = decided(layout.replica_of, found, {}, decisions)
        print("lacking:", *layout.replica_of.lacking)
    names = [node.name for node in NODES]
    try:
        for node in NODES[names.index("check") : names.index("export")]:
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
