"""Getting ZFS into a rescue system; and on the stick, its key, its layout and SSH."""

from collections.abc import Awaitable, Callable
from functools import partial

from screens.backend import OnStickBackend
from screens.kit.choices import Way
from screens.kit.guide import Guide
from screens.kit.text import CAUTION, STRONG, hanging, lines, text
from screens.rescue.layout import LayoutPage
from zinstall.model.stick import SshAccess

_GETTING = (
    "zinstall adds Debian's contrib section to this rescue system's apt, and installs ZFS, which "
    "is compiled for the running kernel. That needs a network, and takes several minutes. No disk "
    "is changed, and nothing of it outlasts a reboot."
)
_ENROLLING = (
    "Secure Boot does not know the key that signs this stick's ZFS, so ZFS cannot be loaded. "
    "Enrolling the key takes one restart, and leaves it in this machine's firmware. Turning "
    "Secure Boot off in the firmware's settings works too."
)
_SSH_IS_OFF = (
    "SSH is off. Turning it on lets root log in with a new, random password, which is shown here "
    "and lasts until the next boot."
)
_NO_ADDRESS = "This machine has no address. Plug in a cable, or run `iwctl` in the shell."


class RescueGuide(Guide):
    @property
    def _stick(self) -> OnStickBackend:
        assert self.session.on_stick
        return self.session.on_stick

    def _home(self, _: object = None) -> None:
        self.session.navigator.go_home()

    def urgent_ways(self) -> dict[str, str]:
        """What has to be done before anything else can."""
        session, machine = self.session, self.session.machine
        if session.on_stick:
            is_needed = self._stick.needs_enrolment
            return {"enrol": "Let Secure Boot load this stick's ZFS..."} if is_needed else {}
        has_zfs = machine.zfs.version and "zpool" in machine.programs
        can_get = session.rescue_system and not has_zfs
        return {"get-zfs": "Install ZFS in this rescue system..."} if can_get else {}

    def other_ways(self) -> dict[str, str]:
        ways = {"ssh": "Work from another computer, over SSH", "layout": "Keyboard layout"}
        return ways if self.session.on_stick else {}

    def choose(self, key: str) -> None:
        if key == "layout":
            self.app.switch_screen(LayoutPage(self.session))
        elif key == "ssh":
            self._ssh(self._stick.ssh_access)
        elif key == "enrol":
            ways: dict[str, Way] = {"Enrol the key": self._enrol, "Not now": self._home}
            self.offer("Secure Boot", text(_ENROLLING), ways, self._home)
        else:
            ways = {"Install it": self._get_zfs, "Not now": self._home}
            self.offer("Install ZFS", text(_GETTING), ways, self._home)

    def _get_zfs(self) -> None:
        system = self.session.rescue_system
        assert system
        self.wait(
            "Installing ZFS",
            lambda page: system.get_zfs(page.show_progress),
            self._home,
            self._home,
            changes_things=True,
        )

    def _enrol(self) -> None:
        self.wait("Secure Boot", lambda _: self._stick.request_enrolment(), self._guide, self._home)

    def _guide(self, password: str) -> None:
        steps = (
            "Restart, and start from this stick again. A blue screen appears.",
            'Choose "Enroll MOK", "Continue" and "Yes".',
            "Type that password, and choose to reboot.",
            "Start from this stick once more.",
        )
        words = lines(
            text("Write down this one-time password: ", (password, STRONG)),
            "",
            *(hanging(step, f"{number}. ") for number, step in enumerate(steps, 1)),
        )
        restart = partial(
            self.wait, "Restarting", lambda _: self._stick.reboot(), self.app.exit, self._home
        )
        self.offer("Secure Boot", words, {"Restart now": restart, "Later": self._home}, self._home)

    def _ssh(self, work: Callable[[], Awaitable[SshAccess | None]]) -> None:
        self.wait("SSH", lambda _: work(), self._show_ssh, self._home)

    def _show_ssh(self, access: SshAccess | None) -> None:
        turn_on = partial(self._ssh, self._stick.turn_on_ssh)
        if access is None:
            ways: dict[str, Way] = {"Leave it off": self._home, "Turn SSH on": turn_on}
            self.offer("SSH", text(_SSH_IS_OFF), ways, self._home)
            return
        logins = [text((f"ssh root@{address}", STRONG)) for address in access.addresses]
        words = lines(
            "SSH is on. Log in, and run zinstall there.",
            "",
            *(logins or [text((_NO_ADDRESS, CAUTION))]),
            "",
            f"Its fingerprint is {access.fingerprint}",
            *([text("The password is ", (access.password, STRONG))] if access.password else []),
        )
        ways = {
            "Back": self._home,
            "Make a new password": turn_on,
            "Turn SSH off": partial(self._ssh, self._stick.turn_off_ssh),
        }
        self.offer("SSH", words, ways, self._home)
