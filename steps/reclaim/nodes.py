"""Their nodes, in their order."""

from steps.common.run import DiskNode
from steps.reclaim.growing import Grow, TakeBootCode
from steps.reclaim.leaving import Detach, Release
from steps.reclaim.loader import Loader
from steps.reclaim.moving import Boot, Encrypt, Partition, Pools, Resilver, Scrub
from steps.reclaim.retire import Retire
from steps.reclaim.run import Reclaim

# At every moment the machine starts from partitions that hold both pools whole.
NODES: tuple[DiskNode[Reclaim], ...] = (
    Loader(),
    Retire(),
    Partition(),
    Encrypt(),
    Pools(),
    Resilver(),
    Scrub(),
    Boot(),
    Detach(),
    Release(),
    TakeBootCode(),
    Grow(),
)
