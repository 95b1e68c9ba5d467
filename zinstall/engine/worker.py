"""The worker process: one locked run of the state machine."""

import asyncio
import json
import os
import signal
from collections.abc import Callable
from typing import NoReturn

from zinstall.engine.events import EventWriter
from zinstall.engine.launch import request_pipe
from zinstall.engine.machine import StateMachine
from zinstall.engine.node import Workflow
from zinstall.engine.state import State
from zinstall.model.errors import Refused
from zinstall.model.event import Request
from zinstall.model.journal import Journal
from zinstall.system.files import write_atomically
from zinstall.system.lock import try_lock


async def serve(state: State, workflow_of: Callable[[Journal], Workflow]) -> NoReturn:
    if not request_pipe(state).exists():
        raise Refused("Only zinstall itself starts the worker. Use `zinstall resume`.")
    lock, journal = try_lock(state.worker_lock), state.load()
    if lock is None or journal is None:
        raise Refused("There is no run for this worker to take up.")
    write_atomically(state.worker_pid, str(os.getpid()).encode())
    request = Request.model_validate(json.loads(request_pipe(state).read_bytes()))
    os.environ.update({name: text.get_secret_value() for name, text in request.proxies.items()})
    events = EventWriter(state.events_path)
    state.host.runner.log = events.emit
    workflow = workflow_of(journal)
    run = workflow.run_type(state, journal, request, events)
    machine = StateMachine(workflow.nodes_for(journal.job), run)
    for stop in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(stop, machine.interrupt)
    await machine.execute()
    os.close(lock)
    if machine.abandoned:
        # Exiting would have the kernel unmount a dead disk, which hangs and takes others with it.
        await machine.interrupted.wait()
    # A thread stuck on a dead disk would hold up a normal exit.
    os._exit(0)
