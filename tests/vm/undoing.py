"""A converted machine whose upgrade goes wrong, and each way of undoing that."""

import re
import time

import pexpect

from tests.lab.guest import BOOT_SECONDS, PASSPHRASE_PROMPT, PROMPT
from tests.vm import checks, packages

APT = "DEBIAN_FRONTEND=noninteractive apt-get -qy -o APT::Sandbox::User=root"
DIARY = "/home/owner/diary"
SETTLED = "timeout 300 sh -c 'until systemctl is-active -q zinstall-states; do sleep 1; done'"
# The snapshot's labels and the menu are written in the background.
TIDIED = "while grep -qsa 'zinstall-states.tid[y]' /proc/[0-9]*/cmdline; do sleep 0.5; done"
SHOW_THE_MENU = """
    cat >/etc/default/grub.d/lab.cfg <<'END'
GRUB_TIMEOUT=2
GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX zinstall.wait=1"
[ -d /sys/firmware/efi ] || GRUB_TERMINAL=serial GRUB_SERIAL_COMMAND=serial
END
"""
NO_INIT = "chmod -x /lib/systemd/systemd"
NO_MOUNT = "echo 'none /mnt/absent absentfs defaults 0 0' >>/etc/fstab"


class Owner:
    """Keeps a diary in /home, which has to be whole in whatever state boots."""

    def __init__(self, bench, disks, passphrase=None):
        self.bench, self.disks, self.passphrase = bench, disks, passphrase
        self.vault = bench.blank_disk("VAULT", "8G")
        self.diary = []
        self.old_kernel = self.new_kernel = self.kernel_package = self.snapshot = None

    @property
    def guest(self):
        return self.bench.guest

    @property
    def secret(self):
        if not self.passphrase:
            return ""
        return f"--passphrase-file {checks.write_secret(self.guest, 'secret', self.passphrase)}"

    def switch_on(self):
        return self.bench.start(*self.disks, self.vault)

    def boot(self):
        self.bench.boot(*self.disks, self.vault, passphrase=self.passphrase)
        return self.look_around()

    def reboot(self):
        self.guest.power_off()
        return self.boot()

    def look_around(self):
        """Returns the name of the environment that runs."""
        mounts = "for m in / /boot; do findmnt -no SOURCE $m; done"
        script = f"touch {DIARY}; {mounts}; cat {DIARY}"
        root, boot, *diary = self.guest.output(script).split()
        name = root.removeprefix("rpool/ROOT/")
        assert (boot, diary) == (f"bpool/BOOT/{name}", self.diary)
        self.write_diary()
        return name

    def write_diary(self):
        self.diary.append(f"entry-{len(self.diary)}")
        self.guest.run(f"echo {self.diary[-1]} >>{DIARY}; sync {DIARY}")

    def states(self):
        return {s["name"]: s for s in self.guest.run("zinstall snapshots --json").json()}

    def notice(self):
        return self.guest.output("/etc/update-motd.d/96-zinstall-states")

    def assert_undone(self):
        sound = f"{SETTLED}; test -x /lib/systemd/systemd; ! grep absent /etc/fstab || exit 1"
        found = self.guest.output(f"{sound}; uname -r; ls /lib/modules /boot/vmlinuz-*").split()
        kernel = self.old_kernel
        assert found == [kernel, f"/boot/vmlinuz-{kernel}", "/lib/modules:", kernel]

    def back_up(self, is_first=False):
        erase = f"--erase {self.vault.by_id} --install-missing" if is_first else ""
        self.guest.run(f"zinstall backup {self.vault.by_id} {erase} {self.secret}")

    def upgrade_badly(self, damage):
        flavour, guest = self.bench.flavour, self.guest
        self.old_kernel = guest.output("uname -r")
        self.new_kernel, self.kernel_package = packages.offer_next_kernel(
            guest, flavour.suite, signed=flavour.secure_boot
        )
        breaker = packages.offer_package(guest, "breaker", postinst=damage)
        said = guest.output(f"{SETTLED}; {APT} install {self.kernel_package} {breaker}; {TIDIED}")
        (self.snapshot,) = re.findall(r"`zinstall rollback (\S+)` undoes", said)
        state = self.states()[self.snapshot]
        assert (state["why"], state["kernel"], state["fallback"]) == ("apt", self.old_kernel, True)
        assert set(state["packages"]) == {"breaker", f"linux-image-{self.new_kernel}"}
        self.write_diary()

    def undo_by_command_once(self):
        said = self.guest.output(f"zinstall rollback {self.snapshot} --once --yes")
        assert ("breaker" in said, "stay current: /home" in said) == (True, True)
        assert self.reboot() == f"debian-{self.snapshot}"
        self.assert_undone()
        assert "not the default" in self.notice()
        self.guest.power_off()

    def undo_by_fallback(self):
        """Nothing is typed, but for a passphrase."""
        for _ in range(2):
            console = self.switch_on().console
            if self.passphrase:
                console.expect(PASSPHRASE_PROMPT, timeout=BOOT_SECONDS)
                time.sleep(1)
                console.sendline(self.passphrase)
            restarted = console.expect([pexpect.EOF, PROMPT], timeout=2 * BOOT_SECONDS) == 0
            assert restarted, console.before[-3000:]
        name = self.boot()
        assert name == f"debian-fallback-{self.snapshot.removeprefix('apt-')}"
        self.assert_undone()
        assert f"fell back to {self.snapshot}" in self.notice()
        assert self.states()[name]["default"]

    def undo_by_menu(self):
        """After a return to the broken state, which then has no fallback."""
        self.guest.run("zinstall rollback debian --yes")
        menu = self.guest.output("cat /boot/grub/zinstall-states.cfg")
        place = re.findall(r'menuentry "([^ ]+):', menu).index(self.snapshot)
        self.guest.power_off()
        guest = self.switch_on()
        guest.console.expect("Boot environments", timeout=BOOT_SECONDS)
        guest.console.send("s")
        guest.console.expect(f"{self.snapshot}: ", timeout=60)
        for key in "v" * place + "\r":
            time.sleep(0.5)
            guest.console.send(key)
        guest.login(self.passphrase)
        name = self.look_around()
        assert name == f"debian-{self.snapshot}-2"
        self.assert_undone()
        assert f"To keep it, run `sudo zinstall rollback {name}`" in self.notice()

    def undo_by_command(self):
        assert self.states()["debian"]["default"]
        self.guest.run(f"zinstall rollback {self.snapshot} --yes")
        assert self.reboot() == f"debian-{self.snapshot}-3"
        self.assert_undone()
        assert self.notice() == ""

    def undo_in_every_way(self, damage):
        """The first backup installs packages, and the fallback is the last state that booted."""
        assert self.reboot() == "debian"
        self.upgrade_badly(damage)
        self.undo_by_command_once()
        self.undo_by_fallback()
        self.undo_by_menu()
        self.undo_by_command()

    def upgrade_well(self):
        """Then it is backed up, and boots."""
        name = self.guest.output("findmnt -no SOURCE /").removeprefix("rpool/ROOT/")
        self.guest.run(f"{APT} install {self.kernel_package}; {TIDIED}")
        self.back_up()
        self._assert_incremental(name)
        assert self.reboot() == name
        assert self.guest.output(f"{SETTLED}; uname -r") == self.new_kernel
        disarmed = "grep -qx \"zinstall_fallback=''\" /boot/grub/zinstall-start"
        self.guest.run(f"for _ in $(seq 300); do {disarmed} && exit; sleep 1; done; exit 1")
        findings = self.guest.run("zinstall health --json", expect=None).json()["findings"]
        assert "boot-audited" in [finding["code"] for finding in findings], findings

    def _assert_incremental(self, name):
        """The copy of the running root is a clone, and the first backup's snapshots live on."""
        origin, *of_home = self.guest.output(f"""
            zpool import -N -o readonly=on -R /mnt rpool-backup
            zfs get -Ho value origin rpool-backup/ROOT/{name}
            zfs list -Ho name -t snapshot rpool-backup/home | grep @backup-
            zpool export rpool-backup
        """).split()
        assert (origin, len(of_home)) == (f"rpool-backup/ROOT/debian@{self.snapshot}", 2)
