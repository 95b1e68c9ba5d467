"""A run on a shared disk: its reboot, the old system's passphrase, the abort and the end."""

import pytest

from tests.support.machines import GIB
from tests.support.piloting import run_status, wizard
from tests.wizard.shared_disks import (
    OLD_SECRET,
    REBOOT_QUESTION,
    Sharing,
    dual_boot,
    laptop,
    shared_job,
    stopped_at,
    with_new_partitions,
)
from tests.wizard.test_recovery import StubProver
from zinstall.model.event import Event


def waiting_for_the_reboot():
    fields = {"question": REBOOT_QUESTION, "rebooting_from": "first"}
    return Sharing(laptop(), stopped_at(shared_job(), "shrink", "waiting", **fields))


@pytest.mark.parametrize(("way", "calls"), [("Reboot now", ["reboot"]), ("Quit, and reboot", [])])
async def test_the_reboot_is_offered_and_not_the_default(way, calls):
    backend, prover = Sharing(laptop(), stopped_at(shared_job(), "shrink")), StubProver()
    backend.endings = [Event(kind="end", outcome="waiting", question=REBOOT_QUESTION)]
    async with wizard(backend, first_boot=prover) as user:
        await user.accepts("> Resume")
        await user.sees("shrinks during the next boot", "> Quit, and reboot later")
        await user.picks(way)
    assert prover.calls == calls
    assert "`zinstall" in user.app.return_value


async def test_before_the_reboot_it_is_offered_again():
    backend = waiting_for_the_reboot()
    async with wizard(backend, first_boot=StubProver()) as user:
        await user.accepts("> Resume")
        await user.sees("Reboot now")
    assert backend.requests == []


async def test_after_the_reboot_the_run_resumes_and_asks_until_the_passphrase_fits():
    backend = waiting_for_the_reboot()
    backend.machine, backend.is_locked = backend.machine.but(boot_id="second"), True
    async with wizard(backend, first_boot=StubProver()) as user:
        await user.accepts("The machine has restarted")
        for secret in ("a wrong one", OLD_SECRET):
            await user.sees("Unlock the old system", "resized only with its passphrase")
            await user.types(secret)
        await user.sees("What to do next")
    assert len(backend.requests) == 3


async def test_an_abort_gives_the_room_back_and_offers_no_wipe():
    job = shared_job(dual_boot(), partitions=["/dev/sda4"])
    backend = Sharing(dual_boot(), run_status(job, "failed"))
    async with wizard(backend) as user:
        await user.picks("Abort")
        await user.sees("gives its room back", "erased do not come back")
        assert "wipe" not in user.screen
        await user.picks("Abort, and remove")
        await user.sees("The run is ended")
    assert backend.aborts == [(False, False)]


async def test_an_abort_asks_about_work_and_then_for_the_passphrase():
    backend = Sharing(laptop(), stopped_at(shared_job(), "shrink"))
    backend.holds_work = backend.is_locked = True
    async with wizard(backend) as user:
        await user.picks("Abort")
        await user.picks("Abort, and remove")
        await user.sees("The new system may hold your work")
        await user.types("lose that work")
        await user.sees("Unlock the old system")
        await user.types(OLD_SECRET)
        await user.sees("has its room again", "The run is ended")
        assert "passphrase" not in user.screen
    assert backend.aborts == [(False, True)]


async def test_an_abort_that_lacked_the_passphrase_is_finished_from_the_first_page():
    job = shared_job()
    shrunk = with_new_partitions(laptop(), job).disks[0]
    machine = laptop().but(disks=(shrunk.but(children=shrunk.children[:2]),))
    backend = Sharing(machine, stopped_at(job, "shrink"))
    backend.is_locked = True
    async with wizard(backend) as user:
        await user.picks("Abort")
        await user.picks("Abort, and remove")
        await user.sees("Unlock the old system")
        await user.press("escape")
        await user.accepts("Abort again to finish")
        await user.picks("Abort the conversion")
        await user.picks("Abort, and remove")
        await user.sees("Unlock the old system")
        await user.types(OLD_SECRET)
        await user.accepts("The run is ended")
        await user.sees("> Convert this system")
        assert "abort" not in user.screen.lower()


async def test_under_a_bios_there_is_a_trial_and_no_rehearsal():
    job = shared_job(laptop(root=100 * GIB), space="free")
    job = job.but(layout=job.layout.but(firmware="bios"))
    prover = StubProver()
    async with wizard(Sharing(laptop(), run_status(job)), first_boot=prover) as user:
        await user.picks("Show what to do next")
        await user.sees("The old system still boots")
        assert "ehearse" not in user.screen
        await user.picks("Try the new system")
        await user.sees("Reboot now")
    assert prover.calls == ["trial"]
