"""Opening, repairing and closing a pool on a machine that is not running from it."""

from steps.recover.keys import Keys
from steps.recover.mount import Mount
from steps.recover.pools import Export, Import
from steps.recover.repair import (
    Caches,
    Check,
    Firmware,
    Grub,
    HostId,
    Initramfs,
    Safeguard,
    TakeOver,
)
from steps.recover.rollback import RollBack, StartOther
from steps.recover.root import Root
from steps.recover.run import Recovery
from steps.recover.unmount import Unmount
from steps.recover.volumes import Lock, Unlock
from zinstall.engine.node import Node
from zinstall.model.recovery import Action

ACTIONS: dict[Action, tuple[Node[Recovery], ...]] = {
    "mount": (Unlock(), Import(), Root(), Keys(), Mount()),
    "repair": (
        Safeguard(),
        TakeOver(),
        HostId(),
        Caches(),
        Initramfs(),
        Grub(),
        Firmware(),
        Check(),
    ),
    # A rollback can detach what is mounted below a dataset. A clone that takes the place of an
    # encryption root needs its key loaded anew.
    "rollback": (StartOther(), Unmount(), RollBack(), Keys(), Mount()),
    "release": (Unmount(), Export(), Lock()),
}
