"""What a front end can do between the export and the everyday boot."""

from collections.abc import Callable

from pydantic import SecretStr

from steps.convert.run import require_source
from steps.proof import commit
from steps.proof.disks import disks_of_run
from steps.proof.rehearse import rehearse
from steps.proof.trial import arm_trial
from zinstall.cli.control import Control
from zinstall.engine import launch
from zinstall.model.finding import Finding
from zinstall.model.rehearsal import Rehearsal, RehearsalResult
from zinstall.probe.machine import probe_machine


class Prover:
    def __init__(self, control: Control) -> None:
        self._control, self._host = control, control.host

    async def rehearse(
        self, passphrase: SecretStr | None, show: Callable[[str], None], seconds: int | None = None
    ) -> RehearsalResult:
        journal = (await self._control.existing()).journal
        # Under the lock, so that no sync changes the disks meanwhile.
        with launch.sole_control(self._control.state):
            disks = await disks_of_run(self._host, journal)
            plan = Rehearsal(disks=disks, firmware=journal.layout.firmware, seconds=seconds)
            return await rehearse(self._host, plan, passphrase, show)

    async def arm_trial(self) -> None:
        journal = (await self._control.existing()).journal
        with launch.sole_control(self._control.state):
            require_source(await probe_machine(self._host, with_smart=False), journal.layout)
            await arm_trial(self._host, journal)

    async def reboot(self) -> None:
        await self._host.query(*["systemctl"] * self._host.has_systemd, "reboot")

    async def check_new_system(self) -> list[Finding]:
        layout = (await self._control.existing()).journal.layout
        machine = await probe_machine(self._host, with_smart=False)
        return await commit.check_new_system(self._host, machine, layout)

    async def make_default(self) -> str:
        layout = (await self._control.existing()).journal.layout
        machine = await probe_machine(self._host, with_smart=False)
        return await commit.make_default(self._host, machine, layout)
