"""The rescue image, as zinstall itself builds it, and starting a computer from it."""

import os

from tests.lab import host
from tests.lab.bench import ZIPAPP, build_id
from tests.lab.guest import BOOT_SECONDS, PROMPT
from tests.lab.terminal import Terminal

LAYOUT_PAGE, HOME_PAGE = "Choose the keyboard layout", "This is a rescue system"


def stick_folder():
    """It has the image, and the key that may log in to it. Made once for each build of zinstall."""
    final = ZIPAPP.parents[1] / "build" / f"stick-{build_id()}"
    if not final.exists():
        host.install_packages()
        host.run("rm", "-rf", *final.parent.glob("stick-*"))
        with host.building(final) as folder:
            host.run("ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / "key")
            building = ("rescue-image", folder / "stick.iso", f"--authorized-key={folder}/key.pub")
            host.run(*["sudo"] * (os.geteuid() != 0), ZIPAPP, *building)
    return final


class Stick:
    def __init__(self, computer, image):
        self.computer, self._image = computer, image

    def switch_on(self, *disks, as_cd=False, memory="1G", extra=()):
        """The firmware is told to start from it, as by its boot menu."""
        self.computer.stop()
        if as_cd:
            medium = f"if=none,id=stick,media=cdrom,format=raw,file={self._image}"
            devices = ["-device", "ide-cd,drive=stick,bootindex=0"]
        else:
            medium = f"if=none,id=stick,snapshot=on,format=raw,file={self._image}"
            devices = ["-device", "qemu-xhci", "-device", "usb-storage,drive=stick,bootindex=0"]
        options = ["-m", memory, "-drive", medium, *devices, *extra]
        return self.computer.start(*disks, extra=options)

    def boot(self, *disks, **options):
        """Returns the guest, and the wizard that has opened on its serial line."""
        guest = self.switch_on(*disks, **options)
        guest.console.expect("Starting the wizard", timeout=BOOT_SECONDS)
        terminal = Terminal(guest.console)
        terminal.wait_for(HOME_PAGE)
        return guest, terminal


def open_shell(guest, terminal):
    terminal.press("f4")
    guest.console.expect(PROMPT, timeout=60)
    guest.mount_share()


def leave_shell(guest):
    guest.console.sendline("exit")
    terminal = Terminal(guest.console)
    terminal.wait_for(HOME_PAGE)
    return terminal
