import contextlib
import time
from collections.abc import Iterator, Mapping

from textual.content import Content

from screens.kit.page import MenuPage
from screens.kit.text import BAD, CAUTION, finding_text, heading, lines, run_noun, text
from screens.manage import stick
from screens.manage.bench import BenchGuide
from screens.manage.environments import EnvironmentGuide
from screens.manage.first_boot import FirstBootGuide
from screens.manage.grow import GrowGuide
from screens.manage.health import Checkup
from screens.manage.reclaim import ReclaimGuide
from screens.recover.opening import Opening
from screens.recover.restore import RestoreGuide
from screens.rescue.guide import RescueGuide
from screens.run.abort import AbortPage
from screens.run.done import DonePage
from screens.run.question import QuestionPage
from screens.run.switch import SwitchGuide, can_switch
from screens.session import Attaching, BackingUp, Session
from zinstall.model.backup import Replica
from zinstall.model.errors import EXPLAINABLE, Unreadable, explain
from zinstall.model.event import Request
from zinstall.model.journal import REBOOT, NodeRecord, RunStatus
from zinstall.model.systems import Discovery
from zinstall.planner.backup.other_data import summaries
from zinstall.planner.checks.machine import is_rescue_system
from zinstall.planner.health.wording import backup_text
from zinstall.planner.storage.identity import runs_on
from zinstall.planner.text.switch import last_switch_text
from zinstall.planner.text.wording import run_title, services_text

_SLOW_SECONDS = 8
_SLOW = "A disk is slow to answer. It may be waking up, or failing. Still waiting for it..."
_NOTHING_YET = "nothing is erased until you have seen the whole plan and typed a confirmation."
_CONVERT = (
    "zinstall copies this system to another disk, or to part of the one that it is on, with / and "
    f"/boot on ZFS. The old system stays bootable, and {_NOTHING_YET}"
)
_RESCUE = (
    "This is a rescue system. zinstall finds the installed systems, and copies the one that you "
    "choose to another disk, with / and /boot on ZFS. The old disk is only read, and "
    f"{_NOTHING_YET}"
)
_ATTACH = (
    "This system runs on ZFS, which stores its data in pools. Another disk can mirror the pools, "
    "and so hold a full copy of them, or replace a disk that has failed. In either case, "
    f"{_NOTHING_YET}"
)


class HomePage(MenuPage):
    HEADING = "Move this system onto ZFS"
    KEYS = "Up/Down choose   Enter select   PgUp/PgDn scroll   Ctrl+C quit"

    def __init__(self, session: Session, opens_saved_answers: bool = False) -> None:
        super().__init__(session)
        self._saved = session.saved if opens_saved_answers else None
        self._looked = self._has_to_search = False
        self._status: RunStatus | None = None
        self._backup: RunStatus | None = None
        self._replicas: tuple[Replica, ...] = ()
        self._troubles: list[str] = []
        self._unreadable: set[str] = set()
        """The ways that need a stored file which is damaged or newer."""

    def on_mount(self) -> None:
        self.run_worker(self._look())
        self._slow = self.set_timer(_SLOW_SECONDS, lambda: self.hint(text((_SLOW, CAUTION))))

    async def _look(self) -> None:
        session = self.session
        await self.drawn()
        if session.on_stick and not session.may_search_disks:
            with self._reading():
                self._has_to_search = await session.on_stick.has_unread_journals()
        if not (session.recorded or session.dry_run or self._has_to_search):
            with self._reading("convert", "other"):
                self._status = await session.backend.status()
                session.known = session.backend.known_beside(self._status)
            if session.backups:
                with self._reading():
                    self._backup = await session.backups.status()
                with self._reading("backup", "backup-resume"):
                    self._replicas = session.backups.replicas()
        if self._backup and self._backup.running:
            self._turn_to_backups()
        if session.backing_up or (self._status and self._status.running):
            session.navigator.watch_run(None)
            return
        await session.look()
        self._looked = True
        self._slow.stop()
        await self.redraw()
        if way := self._way_to_saved_answers():
            await self.choose(way)
        elif self._saved:
            self.hint("The saved answers are used if you begin a new conversion.")

    def _way_to_saved_answers(self) -> str | None:
        """Unless this page has something to say first."""
        if not self._saved or (self._status and not self._status.journal.aborted):
            return None
        way = "convert" if self._saved.source.root == "/" or self.session.recorded else "other"
        return way if way in self.ways() else None

    @property
    def _switching(self) -> SwitchGuide | None:
        if self._status and can_switch(self._status) and not self._is_converted:
            return SwitchGuide(self.app, self.session, self._status, self.session.navigator.go_home)
        return None

    @property
    def _rescue(self) -> RescueGuide:
        return RescueGuide(self.app, self.session)

    @property
    def _is_left_behind(self) -> bool:
        """This is the old system, and the machine has moved on to the new one."""
        return bool(self._status and self._status.state == "switched" and not self._is_converted)

    @contextlib.contextmanager
    def _reading(self, *needed_by: str) -> Iterator[None]:
        try:
            yield
        except EXPLAINABLE as error:
            self._troubles.append(explain(error))
            self._unreadable.update(needed_by if isinstance(error, Unreadable) else ())

    def _turn_to_backups(self) -> None:
        if system := self.session.known.system:
            self.session.backing_up = BackingUp(system, self._replicas)

    @property
    def _unfinished_backup(self) -> RunStatus | None:
        backup = self._backup
        return backup if backup and backup.resumable and self._is_converted else None

    @property
    def _is_converted(self) -> bool:
        system = self.session.known.system
        return system is not None and runs_on(self.session.machine, system.layout)

    @property
    def _can_open_systems(self) -> bool:
        return self.session.machine.session.is_root and not self.session.recorded

    @property
    def _is_rescue(self) -> bool:
        return self._can_open_systems and is_rescue_system(self.session.machine)

    def _has_had_its_reboot(self, node: NodeRecord) -> bool:
        is_asked = node.question is not None and node.question.key == REBOOT
        return is_asked and node.rebooting_from != self.session.machine.boot_id

    def title_words(self) -> str:
        return "This system is on ZFS" if self._looked and self._is_converted else self.HEADING

    def words(self) -> Content:
        if not self._looked:
            return text("Looking at this machine and its disks...")
        machine, cautions = self.session.machine, list(self._cautions())
        return lines(
            heading(f"{machine.distribution.name}, booted by {machine.firmware.upper()}"),
            "",
            *self._situation(),
            *[""] * bool(cautions),
            *cautions,
        )

    def _situation(self) -> Iterator[Content | str]:
        status = self._status
        if status and not self._is_converted and (news := last_switch_text(status)):
            yield text((news, BAD if self._is_left_behind else CAUTION))
            if not status.resumable:
                return
        if not (status and status.resumable):
            status = self._unfinished_backup or status
        if status and status.resumable and (current := status.journal.current):
            how = "was prepared, and has to catch up" if can_switch(status) else "is unfinished"
            yield text((f"{run_title(status.journal.job)} {how}.", CAUTION))
            if self._has_had_its_reboot(current):
                yield f'The machine has restarted, so it can go on from "{current.title}".'
            else:
                yield f'It stopped at "{current.title}" ({status.state}). {current.message}'
        elif self._is_converted:
            yield _ATTACH
            for summary in summaries(self.session.machine, self._replicas):
                yield backup_text(summary, time.time())
        elif status and status.state == "prepared":
            yield f"{run_title(status.journal.job)} is prepared. This system goes on as before."
        elif status and status.state == "finished":
            yield f"{run_title(status.journal.job)} is finished."
        elif "convert" in self._unreadable:
            yield "How far the last run got is not known."
        else:
            yield _RESCUE if self._is_rescue else _CONVERT

    def _cautions(self) -> Iterator[Content]:
        session = self.session
        if self._status and (services := services_text(self._status)):
            yield text((services, CAUTION))
        for warning in self._status.warnings if self._status else ():
            yield text(("Warning: ", CAUTION), warning)
        # What speaks against converting the running system matters only if that is on offer.
        converts_itself = not (self._is_rescue or self._is_converted or self._is_left_behind)
        if converts_itself and (reason := session.look_only_reason):
            yield text(("Look only: ", CAUTION), f"{reason}, so the wizard only shows a plan.")
        if session.machine.session.is_root:  # others cannot read the stored files at all
            yield from (text(("Stop: ", BAD), trouble) for trouble in self._troubles)
        if converts_itself:
            if is_rescue_system(session.machine) and not session.recorded:
                yield text("To convert an installed system from here, run zinstall as root.")
            yield from (finding_text(f) for f in session.machine_findings if f.code != "not-root")

    def ways(self) -> Mapping[str, Content | str]:
        status, ways = self._status, dict[str, str]()
        if not self._looked:
            return {"wait": "Please wait", "quit": "Quit"}  # an early Enter must not quit
        noun = run_noun(status.journal.job if status else None)
        if self._is_rescue:
            ways |= self._rescue.urgent_ways()
        if switching := self._switching:
            ways |= switching.ways()
        elif status and status.resumable:
            ways["resume"] = f"Resume the {noun}"
        if self._unfinished_backup:
            ways |= {"backup-resume": "Resume the backup", "backup-abort": "Abort the backup..."}
        is_restore = status is not None and status.journal.workflow == "restore"
        if status and status.state == "finished" and is_restore:
            ways["summary"] = "Show what to do next"
        elif status and status.state == "finished" and not (self._is_converted or switching):
            ways["summary"] = "Show what to do next"
            original = "the installed system" if status.journal.origin.rescue else "this system"
            ways["sync"] = f"Sync again: bring the copy up to date with {original}"
        is_busy = status and status.resumable and status.journal.touched_disks
        if not is_busy:
            ways |= self._new_runs()
        if self.session.first_boot and self._is_converted:
            ways["commit"] = "Check this system, and make it the one that starts (commit)"
        if self.session.machine.zfs.imported and not self.session.recorded:
            ways["health"] = "See how the pools and their disks are doing"
        if self.session.environments and self._is_converted:
            ways["environments"] = "Snapshots: undo an upgrade, or get a file back"
        if self.session.backups and self._is_converted:
            ways["backup"] = "Back up to another disk"
        if self.session.sticks and self._is_converted:
            ways["stick"] = stick.WAY
        if self.session.speed and not self._is_rescue:
            ways["speed"] = "Measure the disk's speed, before and after the move"
        if self.session.recovery:
            ways["recover"] = "Recover a ZFS pool: read its files, or repair its boot"
        if self.session.restores and not is_busy:
            ways["restore"] = "Restore a backup onto new disks"
        ways |= self._rescue.other_ways()
        if status and (status.resumable if self._is_converted else not status.journal.aborted):
            ways["abort"] = f"Abort the {noun}..."
        barred = self._unreadable | (
            {"convert", "other", "abort"} if self._is_left_behind else set()
        )
        usable = {key: way for key, way in ways.items() if key not in barred}
        return usable | {"quit": "Quit"}

    def _new_runs(self) -> dict[str, str]:
        if self._is_converted:
            ways = {"attach": "Attach a disk, as a mirror or a replacement"}
            for guide in (ReclaimGuide, GrowGuide):
                ways |= guide(self.app, self.session).ways()
            return ways
        if self._has_to_search:
            return {"search": "Convert a system, or go on with an unfinished run"}
        other = {"other": "Convert an installed system that is not running"}
        if self._is_rescue:
            return other
        own = "Tour the wizard" if self.session.look_only_reason else "Convert this system"
        return {"convert": own, **(other if self._can_open_systems else {})}

    async def choose(self, key: str) -> None:
        session, status = self.session, self._status
        if key == "wait":
            return
        if (switching := self._switching) and key in switching.ways():
            switching.choose(key)
            return
        if key.startswith("backup"):
            self._turn_to_backups()
            key, status = key.removeprefix("backup-"), self._backup
        if key == "backup":
            session.navigator.turn_page(None, 1)
        elif key == "search":
            session.may_search_disks = True
            session.navigator.go_home()
        elif key == "stick":
            stick.StickGuide(self.app, session).start(session.navigator.go_home)
        elif key in ("enrol", "get-zfs", "ssh", "layout"):
            self._rescue.choose(key)
        elif key == "speed":
            BenchGuide(self.app, session).start()
        elif key in ("convert", "other"):
            session.passphrase = None  # one that unlocked other pools is no choice for the new ones
            session.discovery = Discovery() if key == "other" else None
            session.navigator.turn_page(None, 1)
        elif key == "recover":
            Opening(self.app, session).start()
        elif key == "restore":
            RestoreGuide(self.app, session).start()
        elif key == "environments":
            EnvironmentGuide(self.app, session).start()
        elif key in ("reclaim", "grow"):
            (ReclaimGuide if key == "reclaim" else GrowGuide)(self.app, session).start()
        elif key == "health":
            Checkup(self.app, session).start()
        elif key == "commit":
            FirstBootGuide(self.app, session).commit()
        elif key == "attach" and (system := session.known.system):
            session.attaching = Attaching(system)
            session.navigator.turn_page(None, 1)
        elif key == "quit" or status is None:
            self.app.exit()
        elif key == "summary":
            self.app.switch_screen(DonePage(session, status))
        elif key == "abort":
            self.app.switch_screen(AbortPage(session, status))
        elif key == "resume" and (node := status.journal.current) and node.question:
            if self._has_had_its_reboot(node):
                session.navigator.resume_run(status, Request())
            else:
                self.app.switch_screen(QuestionPage(session, status, node.question))
        else:
            session.navigator.resume_run(status, Request(sync_again=key == "sync"))

    def action_back(self) -> None:
        self.hint("Choose Quit, or press Ctrl+C, to leave.")
