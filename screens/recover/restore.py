"""From a backup to a system on new disks."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from pydantic import SecretStr
from textual.content import Content

from screens.backend import RestoreBackend
from screens.kit.choices import Way
from screens.kit.confirmation import ConfirmationPage
from screens.kit.disk_list import MarkingPage
from screens.kit.guide import Guide
from screens.kit.passphrase import UnlockPage
from screens.kit.prompt import Prompt
from screens.kit.terminal import in_the_terminal
from screens.kit.text import CAUTION, heading, lines, text
from screens.session import Session
from zinstall.model.disk import Disk
from zinstall.model.errors import BadInput, LoginNeeded
from zinstall.model.far import FarSide, parse_address
from zinstall.model.job import BackupSource
from zinstall.model.plan import Plan
from zinstall.model.text import counted, printable
from zinstall.planner.backup.catalog import Offer
from zinstall.planner.backup.restore import (
    Order,
    backup_on,
    backup_time,
    plan_restore,
    restore_obstacles,
)
from zinstall.planner.storage.erasing import consents_of, guarded
from zinstall.planner.storage.topology import tolerated_failures, topologies_for
from zinstall.planner.text.wording import layout_lines

_ABOUT = (
    "zinstall builds a system that boots, on one or more new disks, from a backup that it has "
    "made. The backup is only read. Where is it?"
)
_ADDRESS = (
    "Type the address that the backups went to, such as me@nas:tank/backups/laptop. If ssh has to "
    "ask about the host key or for a password, it does so next."
)


class NewDisksPage(MarkingPage):
    HEADING = "Choose the disks to erase"

    def __init__(
        self,
        session: Session,
        source: BackupSource,
        then: Callable[[Sequence[Disk]], None],
        back: Way,
    ) -> None:
        super().__init__(session)
        self._source, self._then, self._back = source, then, back

    def obstacles(self, disk: Disk) -> list[str]:
        return restore_obstacles(self.session.machine, self._source, disk)

    def words(self) -> Content:
        return lines(
            "The system is restored to this disk. Everything on it is lost.",
            "For a mirror or raidz (ZFS's kinds of RAID), mark several disks with Space.",
        )

    def words_without_disk(self) -> Content:
        return text(("No disk can take the system. ", CAUTION), "Connect one, and press R.")

    def take(self, disks: Sequence[Disk]) -> None:
        self._then(disks)

    def action_back(self) -> None:
        self._back()


class RestoreReviewPage(ConfirmationPage):
    def __init__(self, session: Session, plan: Plan, back: Way) -> None:
        super().__init__(session, plan, plan.erased)
        self._back = back

    def plan_rows(self) -> Iterable[Content | str]:
        layout = self.plan.layout
        return ["", heading("The restored system"), *layout_lines(layout)] if layout else []

    def action_back(self) -> None:
        self._back()


class RestoreGuide(Guide):
    _offer: Offer
    _address = ""
    _passphrase: SecretStr | None = None

    @property
    def _backend(self) -> RestoreBackend:
        assert self.session.restores
        return self.session.restores

    def start(self) -> None:
        session, home = self.session, self.session.navigator.go_home
        session.guided = "restore"
        self.wait("Looking at the disks", lambda _: session.look(), self._choose_source, home)

    def _choose_source(self, _: object = None) -> None:
        ways: dict[str, Way] = {
            printable(f"On {disk.path}: {disk.description}"): partial(self._open, source)
            for disk in self.session.machine.disks
            if (source := backup_on(disk))
        }
        ways |= {"On another machine, over SSH...": self._ask_address, "Look again": self.start}
        self.offer("Restore a backup", text(_ABOUT), ways, self.session.navigator.go_home)

    def _ask_address(self) -> None:
        def accept(line: str) -> str | None:
            try:
                self._address = parse_address(line).address
            except BadInput as error:
                return str(error)
            return None

        title, words = "The other machine", text(_ADDRESS)
        self.app.push_screen(
            Prompt(self.session, title, words, "Address", accept, self._connect, self._address)
        )

    def _connect(self) -> None:
        far = parse_address(self._address)

        async def connect(_: object) -> FarSide:
            try:
                return await self._backend.connect(far)
            except LoginNeeded:
                asking = partial(self._backend.connect_by_hand, far)
                await in_the_terminal(self.app, f"Logging in to {far.host}.", asking, "")
                return await self._backend.connect(far)

        def open_it(reached: FarSide) -> None:
            self._open(BackupSource(description=reached.address, far=reached))

        self.wait(f"Connecting to {far.host}", connect, open_it, self._choose_source)

    def locked(self, reason: str, again: Way, back: Way) -> None:
        def take(secret: SecretStr) -> None:
            self._passphrase = secret

        self.ask_secret(reason, take, again, back)

    def _open(self, source: BackupSource) -> None:
        async def look(_: object) -> None:
            self._offer = await self._backend.offer(source, [*filter(None, [self._passphrase])])

        self.wait("Reading the backup", look, self._choose_backup, self._choose_source)

    def _choose_backup(self, _: object = None) -> None:
        ways: dict[str, Way] = {
            f"{backup_time(name)}  {name}": partial(self._choose_disks, name)
            for name in reversed(self._offer.catalog.backups)
        }
        words = text("The system comes back as it was at that time. The latest is first.")
        self.offer("Choose the backup", words, ways, self._choose_source)

    def _choose_disks(self, snapshot: str) -> None:
        then, source = partial(self._choose_topology, snapshot), self._offer.catalog.source
        self.app.switch_screen(NewDisksPage(self.session, source, then, self._choose_backup))

    def _choose_topology(self, snapshot: str, disks: Sequence[Disk]) -> None:
        order = Order([disk.stable_path for disk in disks], snapshot, install=True)
        ways: dict[str, Way] = {}
        for kind in topologies_for(len(disks)):
            spare = counted(tolerated_failures(kind, len(disks)), "failed disk")
            chosen = order._replace(topology=kind)
            ways[f"{kind}: survives {spare}"] = partial(self._ask_where, chosen)
        if len(ways) == 1:
            self._ask_where(order)
            return
        words = text("A mirror holds as much as one disk, and a raidz more. This is permanent.")
        self.offer(
            "How the disks work together", words, ways, partial(self._choose_disks, snapshot)
        )

    def _ask_where(self, order: Order) -> None:
        if self.session.machine.firmware != "uefi":
            self._plan(order)
            return
        ways: dict[str, Way] = {
            "In this machine": partial(self._plan, order._replace(boots_here=True)),
            "In another machine": partial(self._plan, order),
        }
        words = text("If it is this one, its firmware is told to start the restored system first.")
        back = partial(self._choose_disks, order.snapshot)
        self.offer("Where will the disks boot?", words, ways, back)

    def _plan(self, order: Order) -> None:
        session, back = self.session, partial(self._choose_disks, order.snapshot)
        plan = plan_restore(session.machine, self._offer, order, session.run_id)
        # The list of disks has asked for every consent.
        plan = guarded(plan, session.known, consents_of(True, True, True))
        if plan.job is None:
            self.trouble(str(plan.findings[0]), back)
            return
        review = partial(self.app.switch_screen, RestoreReviewPage(session, plan, back))
        session.passphrase = self._passphrase
        if plan.job.needs_passphrase and (self._offer.catalog.source.far or not self._passphrase):
            self.app.switch_screen(UnlockPage(session, plan.job.layout.luks, review, back=back))
        else:
            review()
