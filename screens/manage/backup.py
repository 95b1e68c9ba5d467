"""The pages that make a backup disk, or bring one up to date."""

import time
from collections.abc import Iterable, Mapping, Sequence

from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from screens.kit.confirmation import ConfirmationPage
from screens.kit.disk_list import DiskListPage
from screens.kit.page import Form, MenuPage, Scroller
from screens.kit.passphrase import PassphrasePage
from screens.kit.text import CAUTION, GOOD, finding_text, heading, lines, text
from screens.kit.widgets import Picker
from screens.session import BackingUp, Session
from zinstall.model.backup import Replica
from zinstall.model.disk import Disk
from zinstall.model.plan import Plan
from zinstall.model.text import size_text
from zinstall.planner.backup.other_data import DECRYPTS, Decisions, OtherData, on_record, other_data
from zinstall.planner.backup.plan import Wishes, plan_backup, replica_on
from zinstall.planner.health.wording import backup_age, backup_text
from zinstall.planner.storage.disks import obstacles
from zinstall.planner.storage.erasing import FAILING, OTHER_SYSTEM, UNCOPIED, guarded
from zinstall.planner.text.wording import layout_lines

_UNDECIDED = {"undecided": "It is left out, and the backup counts as incomplete."}
_DECISIONS = {
    "include": "Each backup to this disk holds it too.",
    "exclude": "No backup to this disk holds it, and you are not asked again.",
}


class BackupDiskPage(DiskListPage):
    HEADING = "Choose the backup disk"

    def obstacles(self, disk: Disk) -> list[str]:
        return [] if _replica(self.session, disk) else obstacles(self.session.machine, disk)

    def at_risk(self, disk: Disk) -> list[str]:
        return [] if _replica(self.session, disk) else super().at_risk(disk)

    def words(self) -> Content:
        return text(
            "A disk with an earlier backup of this system gets what has changed. Any other is "
            "erased, and gets a full copy that can boot in place of this system's disk."
        )

    def words_without_disk(self) -> Content:
        return text(("No disk can take a backup. ", CAUTION), "Connect one, and press R.")

    def present_way(self) -> str | None:
        known = (disk for disk in self.session.machine.disks if _replica(self.session, disk))
        disk = _backing_up(self.session).disk or next(known, None)
        return disk.path if disk else None

    def row(self, disk: Disk) -> Content:
        if (replica := _replica(self.session, disk)) is None:
            return super().row(disk)
        age = backup_age(replica.summary, time.time())
        return lines(super().row(disk), text((f"  this system's backup disk: {age}", GOOD)))

    def take(self, disks: Sequence[Disk]) -> None:
        _backing_up(self.session).decisions = {}
        plan = _plan(self.session, disks[0])
        if plan.layout is None:
            self.complain(str(plan.findings[0]))
        else:
            _backing_up(self.session).disk = disks[0]
            self.go_on()


class OtherDataPage(Form):
    HEADING = "Data pools and other filesystems"

    @classmethod
    def applies(cls, session: Session) -> bool:
        return bool(_other_data(session) or _on_record(session))

    def body(self) -> Iterable[Widget]:
        found, recorded = _other_data(self.session), _on_record(self.session)
        names, chosen = sorted({*found, *recorded}), _backing_up(self.session).decisions
        width = min(max(map(len, names)) + 4, 34)
        intro = (
            "These lie outside the system's own pools, so choose whether the backup includes each. "
            "Your choice is kept for this backup disk."
        )
        yield Static(text(intro), classes="intro")
        yield Scroller(
            *(
                Picker(
                    name,
                    _DECISIONS if name in recorded else _UNDECIDED | _DECISIONS,
                    chosen.get(name) or recorded.get(name) or "undecided",
                    name=name,
                    detail=_detail(found.get(name)),
                    width=width,
                )
                for name in names
            )
        )

    def keep(self) -> str | None:
        chosen = _backing_up(self.session)
        assert chosen.disk
        chosen.decisions = {
            picker.name: "include" if picker.value == "include" else "exclude"
            for picker in self.query(Picker)
            if picker.name and picker.value in _DECISIONS
        }
        findings = _plan(self.session, chosen.disk).findings
        return next((str(finding) for finding in findings if finding.code == DECRYPTS), None)


class BackupPassphrasePage(PassphrasePage):
    REASON = "The backup is encrypted too, with the passphrase that this system boots with."
    is_new = False

    @classmethod
    def applies(cls, session: Session) -> bool:
        disk = _backing_up(session).disk
        job = _plan(session, disk).job if disk else None
        return bool(job and job.needs_passphrase)


class FirstBackupPage(ConfirmationPage):
    @classmethod
    def applies(cls, session: Session) -> bool:
        return not NextBackupPage.applies(session)

    def __init__(self, session: Session) -> None:
        disk = _backing_up(session).disk
        assert disk
        super().__init__(session, _plan(session, disk), [disk])

    def plan_rows(self) -> Iterable[Content | str]:
        layout = self.plan.layout
        return ["", heading("The backup disk"), *layout_lines(layout)] if layout else []


class NextBackupPage(MenuPage):
    HEADING = "Bring the backup up to date"

    @classmethod
    def applies(cls, session: Session) -> bool:
        disk = _backing_up(session).disk
        return bool(disk and _replica(session, disk))

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        disk = _backing_up(session).disk
        assert disk
        self._replica, self._plan = _replica(session, disk), _plan(session, disk)

    def words(self) -> Content:
        assert self._replica
        return lines(
            backup_text(self._replica.summary, time.time()),
            "",
            "Only what has changed is sent, while the system stays in use. Nothing is erased.",
            *map(finding_text, self._plan.findings),
        )

    def ways(self) -> Mapping[str, Content | str]:
        return {"start": "Back up now", "back": "Choose another disk"}

    async def choose(self, key: str) -> None:
        if key == "back" or self._plan.layout is None:
            self.session.navigator.turn_page(None, 1)
        else:
            self.session.begin(self._plan)


def _backing_up(session: Session) -> BackingUp:
    assert session.backing_up
    return session.backing_up


def _replica(session: Session, disk: Disk) -> Replica | None:
    return replica_on(disk, _backing_up(session).replicas)


def _other_data(session: Session) -> dict[str, OtherData]:
    chosen = _backing_up(session)
    return other_data(
        session.machine, chosen.replicas, *(p.name for p in chosen.system.layout.pools)
    )


def _on_record(session: Session) -> Decisions:
    disk = _backing_up(session).disk
    replica = _replica(session, disk) if disk else None
    return on_record(replica.job) if replica else {}


def _detail(data: OtherData | None) -> str:
    if data is None or not data.is_present:
        return "not there now"
    return f"{data.kind}, {size_text(data.used)}" if data.used else data.kind


def _plan(session: Session, disk: Disk) -> Plan:
    """The list of disks has asked for every consent, and the last page names the packages."""
    chosen = _backing_up(session)
    plan = plan_backup(
        session.machine,
        chosen.system,
        chosen.replicas,
        disk.stable_path,
        session.run_id,
        install=True,
        wishes=Wishes(decisions=chosen.decisions),
    )
    return guarded(plan, session.known, (FAILING, UNCOPIED, OTHER_SYSTEM))
