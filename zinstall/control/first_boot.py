"""What a front end can do between the export and the everyday boot."""

from collections.abc import Callable

from pydantic import SecretStr

from steps.boot.handover import cancel_trial
from steps.convert.left_behind import LeftBehind, with_left_behind, with_own_output
from steps.convert.run import require_source
from steps.first_boot import arrival, commit, staleness, undoing
from steps.first_boot.disks import disks_of_run, require_exported
from steps.first_boot.rehearse import rehearse
from steps.first_boot.trial import arm_trial
from zinstall.control.runs import RunControl, require_root
from zinstall.engine import launch
from zinstall.model.errors import Refused, Stale
from zinstall.model.finding import Finding, blockers
from zinstall.model.journal import Journal
from zinstall.model.rehearsal import Rehearsal, RehearsalResult
from zinstall.model.system_record import SystemRecord
from zinstall.probe.machine import probe_machine
from zinstall.system import systemd


class FirstBootControl:
    def __init__(self, control: RunControl) -> None:
        self._control, self._host = control, control.host
        self._left_behind, self._is_unseen, self._has_blockers = LeftBehind(), False, False

    async def rehearse(
        self, passphrase: SecretStr | None, show: Callable[[str], None], seconds: int | None = None
    ) -> RehearsalResult:
        journal = (await self._control.existing()).journal
        # Under the lock, so that no sync changes the disks meanwhile.
        with launch.sole_control(self._control.state):
            disks = await disks_of_run(self._host, journal)
            plan = Rehearsal(disks=disks, firmware=journal.layout.firmware, seconds=seconds)
            return await rehearse(self._host, plan, passphrase, show)

    async def check_copy(self, even_if_stale: bool = False) -> None:
        require_root()
        with launch.sole_control(self._control.state):
            await self._require_fresh_copy(even_if_stale)

    async def arm_trial(self, even_if_stale: bool = False) -> None:
        require_root()
        with launch.sole_control(self._control.state):
            await arm_trial(self._host, await self._require_fresh_copy(even_if_stale))

    async def _require_fresh_copy(self, even_if_stale: bool) -> Journal:
        control = self._control
        journal = (await control.existing()).journal
        require_source(await probe_machine(self._host, quick=True), journal.job)
        if journal.origin.switches and not journal.aborted:
            raise Refused("This copy is prepared for `zinstall switch`, which also tries it once.")
        require_exported(journal)
        control.state.save(journal := with_own_output(self._host, journal))
        try:
            left = await staleness.check_before_trial(
                control.state, journal, control.source_passphrases, even_if_stale
            )
        except Stale:
            cancel_trial(self._host, journal.layout)
            raise
        if even_if_stale:
            control.state.save(with_left_behind(journal, left).with_consent("even-if-stale"))
        return journal

    async def reboot(self) -> None:
        await systemd.reboot(self._host)

    async def check_new_system(self) -> list[Finding]:
        system, old = await self._systems()
        machine = await probe_machine(self._host, quick=True)
        findings = await commit.check_new_system(self._host, machine, system.layout)
        self._left_behind, stale = await old.check(machine, self._control.source_passphrases)
        self._is_unseen = any(finding.code != "stale" for finding in stale)
        self._has_blockers = bool(blockers([*findings, *stale]))
        return [*findings, *stale]

    async def make_default(self) -> str:
        system, old = await self._systems()
        if self._left_behind.paths or self._has_blockers:
            consent = "forced-commit" if self._has_blockers else None
            old.note(self._left_behind, self._is_unseen, consent)
        machine = await probe_machine(self._host, quick=True)
        return await commit.make_default(self._host, machine, system)

    async def arrive(self) -> str:
        if "zinstall.switch=" not in self._host.read("/proc/cmdline"):
            raise Refused("Only the first boot of a switch does this. Use `zinstall commit`.")
        system = await self._control.existing_system()
        copied_at = (await self._control.existing()).journal.final_pass_began
        machine = await probe_machine(self._host, quick=True)
        return await arrival.arrive(self._host, machine, system, copied_at)

    async def written_since_commit(self) -> list[str] | None:
        """What an undo leaves behind. None if ZFS cannot tell."""
        system = await self._control.existing_system()
        undoing.require_old_system(await probe_machine(self._host, quick=True), system)
        changes = await undoing.written_since(self._host, system)
        return None if changes is None else [*map(str, changes)]

    async def undo_commit(self) -> str:
        with launch.sole_control(self._control.state):
            return await undoing.undo(self._host, await self._control.existing_system())

    async def _systems(self) -> tuple[SystemRecord, staleness.OldSystem]:
        control = self._control
        system, last = await control.existing_system(), await control.status()
        return system, staleness.OldSystem(control.state, system, last.journal if last else None)
