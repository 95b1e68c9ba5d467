"""Its nodes, in their order."""

from steps.common.partition import Partition
from steps.common.run import DiskNode
from steps.common.tools import Tools
from steps.restore.boot import Audit, Boot
from steps.restore.datasets import Datasets
from steps.restore.export import Export
from steps.restore.pools import Pools
from steps.restore.receive import Receive
from steps.restore.run import Restoration

NODES: tuple[DiskNode[Restoration], ...] = (
    Tools(),
    Partition(),
    Pools(),
    Receive(),
    Datasets(),
    Boot(),
    Audit(),
    Export(),
)
