"""The workflows, by the name that a journal gives them."""

from typing import Any

from steps import attach, backup, convert
from steps.attach.run import Attaching
from steps.backup.run import BackingUp
from steps.convert.run import Conversion
from zinstall.engine.node import Workflow

WORKFLOWS: dict[str, Workflow[Any]] = {
    "convert": Workflow(convert.NODES, Conversion),
    "attach": Workflow(attach.NODES, Attaching),
    "backup": Workflow(backup.NODES, BackingUp),
}
