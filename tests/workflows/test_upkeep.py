import configparser

import pytest
from pydantic import ValidationError

from tests.support.machines import debian, plan_for, without
from zinstall.model.answers import Upkeep
from zinstall.model.layout import Dataset
from zinstall.planner.upkeep import upkeep_commands, with_mail_address, with_snapshot_policy

NONE = {"com.sun:auto-snapshot": "false"}


@pytest.mark.parametrize("scrub", ["monthly", "weekly", "none"])
def test_debians_cron_job_never_scrubs_as_well(scrub):
    words = " ".join(map(str, upkeep_commands(plan_for(debian(), upkeep={"scrub": scrub}).layout)))
    for pool in ("rpool", "bpool"):
        assert f"periodic-scrub=disable {pool}" in words
        assert (f"zfs-scrub-{scrub}@{pool}.timer" in words) == (scrub != "none")


def test_snapshots_leave_out_caches_container_stores_and_the_boot_pool():
    layout = plan_for(debian()).layout
    own = (
        Dataset(name="rpool/srv", mountpoint="/srv"),
        Dataset(name="rpool/srv/docker", mountpoint="/srv/docker", properties=NONE),
        Dataset(name="rpool/srv/docker/volumes", mountpoint="/srv/docker/volumes"),
    )
    mine = "[tank]\n\tdaily = 3\n[rpool/var/log]\n\tdaily = 1\n"
    text = with_snapshot_policy(mine, layout := layout.but(datasets=layout.datasets + own))
    policy = configparser.ConfigParser()
    policy.read_string(text)
    assert text.startswith(mine)
    assert {n: "recursive" in policy[n] for n in policy if "use_template" in policy[n]} == {
        "rpool/ROOT/debian": False,
        "rpool/home": True,
        "rpool/srv": False,
    }
    assert with_snapshot_policy(text, layout) == text


@pytest.mark.parametrize("present", ["", '#ZED_EMAIL_ADDR="x"\nA=1', 'ZED_EMAIL_ADDR="root"\n'])
def test_zed_gets_one_address(present):
    lines = with_mail_address(present, "me@example.org").splitlines()
    assert [line for line in lines if line.startswith("ZED")] == ['ZED_EMAIL_ADDR="me@example.org"']


@pytest.mark.parametrize("address", ["", "a b@c", "$(id)@c", 'a"@c', "-x@c", "a@c\n", "a@b@c"])
def test_an_address_cannot_carry_anything_else(address):
    with pytest.raises(ValidationError, match="one address"):
        Upkeep(mail=address)


async def test_the_copy_gets_it_and_the_old_system_does_not(computer, control):
    computer.packages += ["zfs-zed"]
    end = await control.convert(upkeep={"snapshots": True, "mail": "root"})
    assert end.outcome == "done"
    for name in ("etc/sanoid/sanoid.conf", "etc/zfs/zed.d/zed.rc"):
        assert (computer.copy_of(name).exists(), (computer.root / name).exists()) == (True, False)
    assert "no-mailer" in [finding.code for finding in control.state.load().private.findings]


def test_sanoid_needs_consent_and_goes_into_the_copy_only():
    machine, wanted = debian(packages=without("sanoid")), {"upkeep": {"snapshots": True}}
    assert "sanoid" in str(plan_for(machine, **wanted).findings[0])
    packages = plan_for(machine, prerequisites={"install": True}, **wanted).job.packages
    assert (packages.host, packages.target) == ((), ("sanoid",))


@pytest.mark.parametrize("scrub", ["monthly", "none"])
async def test_a_shutdown_does_not_pause_the_timers_scrub(computer, control, scrub):
    await control.convert(upkeep={"scrub": scrub})
    unit = configparser.ConfigParser()
    unit.read(computer.copy_of("etc/systemd/system/zfs-scrub@.service.d/zinstall.conf"))
    assert unit.get("Service", "ExecStop", fallback=None) == (None if scrub == "none" else "")
