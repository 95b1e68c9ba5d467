"""How long the initramfs waits. Here a `sleep` takes ten seconds of a pretend clock."""

import pytest

from steps.boot.initramfs import settings_files
from tests.support.machines import debian, plan_for
from tests.support.shell_root import ShellRoot, needs_root

pytestmark = needs_root
WAIT = "/etc/initramfs-tools/scripts/init-premount/zinstall-wait"
NEVER = 1000
STAND_INS = {
    "/proc/uptime": "0.00 0",
    "/bin/modprobe": "#!/bin/sh",
    "/bin/sleep": """#!/bin/sh
        read now _ </proc/uptime; now=$((${now%.*} + 10)); echo "$now.00 0" >/proc/uptime
        [ ! -d /at/$now ] || mv /at/$now/* /dev/disk/by-uuid""",
    "/bin/blkid": "#!/bin/sh\n[ $4 != LABEL=tank ] || grep -sl . /dev/disk/by-uuid/*",
    "/bin/zpool": '#!/bin/sh\n[ $# = 5 ] && echo "  state: ONLINE" || echo "  state: DEGRADED"',
}


@pytest.mark.parametrize("luks", [False, True])
@pytest.mark.parametrize(
    ("arrivals", "argument", "seconds"),
    [
        ((0, 0), "", 0),
        ((60, 60), "", 60),
        ((0, 60), "", 60),
        ((0, NEVER), "", 90),
        ((120, NEVER), "", 120),
        ((NEVER, NEVER), "", 180),
        ((0, NEVER), "zinstall.wait=0", 0),
        ((NEVER, NEVER), "zinstall.wait=300", 300),
        ((0, NEVER), "zinstall.wait=soon", 90),
    ],
)
def test_a_mirror_waits_for_its_disks(scratch, luks, arrivals, argument, seconds):
    system = ShellRoot(scratch)
    system.furnish(settings_files(system, plan_for(debian()).layout) | STAND_INS)
    system.write("/proc/cmdline", f"root=ZFS=/ROOT/x root=ZFS=tank/ROOT/x {argument}\n")
    system.make_folder("/dev/disk/by-uuid")
    for name, arrival in zip("ab", arrivals, strict=True):
        system.write(f"/at/{arrival}/{name}" if arrival else f"/dev/disk/by-uuid/{name}", "disk")
    volumes = "".join(f"zinstall-0000000{name} UUID={name} none luks\n" for name in "ab")
    system.write("/cryptroot/crypttab", "data UUID=c none luks\n" + volumes * luks)
    status, said = system.run(WAIT)
    assert (status, float(system.read("/proc/uptime").split()[0])) == (0, seconds)
    assert ("Waiting for a disk of tank" in said) == (seconds > 0)
