"""The workflows, by the name that a journal gives them."""

from typing import Any

from steps.attach import nodes as attach
from steps.attach.run import Attaching
from steps.backup import nodes as backup
from steps.backup.run import BackingUp
from steps.convert import nodes as convert
from steps.convert.run import Conversion
from zinstall.engine.node import Workflow

WORKFLOWS: dict[str, Workflow[Any]] = {
    "convert": Workflow(convert.NODES, Conversion),
    "attach": Workflow(attach.NODES, Attaching),
    "backup": Workflow(backup.NODES, BackingUp),
}
