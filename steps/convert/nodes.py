"""Its nodes, in their order."""

from steps.common.partition import Partition
from steps.common.run import DiskNode
from steps.convert.audit import Audit
from steps.convert.boot import Boot
from steps.convert.copy import Copy
from steps.convert.datasets import Datasets
from steps.convert.export import Export
from steps.convert.final_copy import FinalCopy
from steps.convert.pools import Pools
from steps.convert.prerequisites import Prerequisites
from steps.convert.quiesce import Quiesce
from steps.convert.run import Conversion
from steps.convert.snapshot import Snapshot
from steps.convert.verify import Verify
from steps.room.partition import AddPartitions
from steps.room.shrink import ShrinkOldSystem
from steps.room.to_gpt import ToGpt

NODES: tuple[DiskNode[Conversion], ...] = (
    Prerequisites(),
    ToGpt(),
    ShrinkOldSystem(),
    AddPartitions(),
    Partition(),
    Pools(),
    Datasets(),
    Copy(),
    Quiesce(),
    FinalCopy(),
    Verify(),
    Boot(),
    Audit(),
    Snapshot(),
    Export(),
)
