"""Its nodes, in their order."""

from steps.attach.boot import Boot
from steps.attach.detach import Detach
from steps.attach.encrypt import Encrypt
from steps.attach.initramfs import Initramfs
from steps.attach.pools import Pools
from steps.attach.resilver import Resilver
from steps.attach.run import Attaching
from steps.attach.swap import Swap
from steps.common.partition import Partition
from steps.common.run import DiskNode
from steps.common.tools import Tools

# The initramfs learns to unlock the disk before the pool depends on it, and the disk gets its
# boot loaders only once it holds everything.
NODES: tuple[DiskNode[Attaching], ...] = (
    Tools(),
    Partition(),
    Encrypt(),
    Swap(),
    Initramfs(),
    Pools(),
    Resilver(),
    Boot(),
    Detach(),
)
