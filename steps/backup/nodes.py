"""Its nodes, in their order."""

from steps.backup.check import Check
from steps.backup.destination import Destination
from steps.backup.export import Export
from steps.backup.pools import Pools
from steps.backup.prune import Prune
from steps.backup.rekey import Rekey
from steps.backup.replicate import Replicate
from steps.backup.run import BackingUp
from steps.backup.snapshot import Snapshot
from steps.backup.verify import Verify
from steps.common.partition import Partition
from steps.common.run import DiskNode
from steps.common.tools import Tools

NODES: tuple[DiskNode[BackingUp], ...] = (
    Tools(),
    Partition(),
    Pools(),
    Destination(),
    Check(),
    Snapshot(),
    Replicate(),
    Verify(),
    Rekey(),
    Prune(),
    Export(),
)
