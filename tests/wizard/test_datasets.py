"""The wizard's choices about what is copied, and into which datasets."""

import contextlib

from tests.support.machines import debian, mount, part
from tests.support.piloting import StubBackend, wizard
from zinstall.model.answers import Answers, Datasets, Tuning
from zinstall.model.finding import blockers
from zinstall.model.machine import BtrfsSubvolume, ContainerStore

DATABASE = "/var/lib/postgresql"
DOCKER = ContainerStore(engine="Docker", path="/var/lib/docker", driver="btrfs")


@contextlib.asynccontextmanager
async def wizard_at(page, machine, topic=None):
    """However the page is used, the answers must stay valid."""
    async with wizard(StubBackend(machine)) as user:
        await user.accepts("Convert this system")
        await user.accepts_until(page)
        if topic:
            await user.opens(topic)
        yield user
        assert Answers.model_validate(user.answers.model_dump()) == user.answers
        assert blockers(user.app.session.plan().findings) == []


async def moves_to(user, place):
    await user.scrolls_to(f"> {place} ")


async def test_a_dataset_is_added_and_tuned():
    async with wizard_at("Summary", debian(), "Datasets") as user:
        await moves_to(user, "/root")
        await user.press("space", "a")
        for line, problem in (
            ("srv", "must be absolute"),
            ("/etc/ssh", "belongs to the system"),
            ("/home", "has a dataset already"),
        ):
            await user.types(line)
            await user.sees(problem)
        await user.types("/srv/[b]/")
        await user.sees("> /srv/[b] < create >", "/root < drop >")
        await user.press("t", "left", "down", "right", "down")
        await user.types("much")
        await user.sees("The quota needs its unit")
        await user.types("1K")
        await user.sees("at least 1M")
        await user.press("ctrl+u", "5", "G", "down", "left", "enter")
        await user.sees("> /srv/[b]", "1M records, compression zstd, quota 5G, no auto-snapshots")
        await user.press("enter")
        await user.accepts("added /srv/[b]; dropped /root; tuned /srv/[b] (recordsize 1M,")
        await user.accepts("no auto-snapshots")
    tuning = Tuning(recordsize="1M", compression="zstd", quota="5G", snapshots=False)
    assert user.answers.datasets == Datasets(
        drop=("/root",), add=("/srv/[b]",), tune={"/srv/[b]": tuning}
    )


async def test_what_cannot_be_tuned_and_a_cancelled_tuning():
    async with wizard_at("Summary", debian(), "Datasets") as user:
        await user.press("t", "right", "escape", "down", "t")
        await user.sees("/boot has to stay as GRUB needs it")
        await moves_to(user, "/home")
        await user.press("t", "right", "enter")
        await user.sees("> /home", "4K records")
        await user.press("space", "t")
        await user.sees("dropped cannot be tuned")
        await user.press("enter")
    assert user.answers.datasets == Datasets(drop=("/home",))


async def test_a_suggested_recordsize_is_preselected_and_can_be_declined():
    suggested = Datasets(tune={DATABASE: Tuning(recordsize="16K")})
    async with wizard_at("Summary", debian(workloads={DATABASE: "PostgreSQL"})) as user:
        await user.sees("(recordsize 16K)")
        assert user.answers.datasets == suggested
        await user.opens("Datasets")
        await moves_to(user, DATABASE)
        await user.sees("It holds PostgreSQL")
        await user.press("space", "enter", "enter")
        await user.sees(f"{DATABASE} < drop >")
        assert user.answers.datasets == Datasets(drop=(DATABASE,))
        await moves_to(user, DATABASE)
        await user.press("space", "enter")
        assert user.answers.datasets == suggested


async def test_an_exclusion_takes_the_datasets_inside_it_along():
    async with wizard_at("Summary", debian(workloads={DATABASE: "PostgreSQL"})) as user:
        await user.opens("Left out")
        await user.types(DATABASE)
        assert user.answers.datasets == Datasets()
        await user.opens("Datasets")
        await user.press("a")
        await user.types(f"{DATABASE}/main")
        await user.sees("it is excluded")
        await user.press("escape", "enter")
    assert user.answers.datasets == Datasets()


async def test_a_stranded_container_store_needs_a_decision():
    async with wizard_at("Container stores", debian(container_stores=(DOCKER,))) as user:
        await user.sees("/var/lib/docker uses the btrfs driver", "will be hidden")
        await user.accepts("> Go back", "Containers you are asked next")
        assert user.answers.source.containers == "ask"
        await user.picks("Go on")
        await user.press("escape")
        await user.opens("Containers")
        await user.sees("> Go on")
    assert user.answers.source.containers == "continue"


async def test_enter_alone_drops_no_mount_option():
    machine = debian(
        own=[part("/dev/sda3", "ext4")], mounts=[mount("/usr", "/dev/sda3", options=("ro",))]
    )
    async with wizard_at("Mount options and quotas", machine) as user:
        await user.sees("/usr: ro")
        await user.accepts("> Go back", "Continue with")
        assert user.answers.source.mount_options == "ask"
        await user.accepts_until("Mount options and quotas")
        await user.picks("Go on")
        await user.sees("will be erased")
    assert user.answers.source.mount_options == "continue"


async def test_an_excluded_store_needs_none():
    async with wizard_at("Summary", debian(container_stores=(DOCKER,)), "Left out") as user:
        await user.types(DOCKER.path)
        await user.press("enter")
        await user.picks("Continue with")
        await user.sees("will be erased")


async def test_the_review_lists_skipped_snapshots():
    snapshot = BtrfsSubvolume(number="/dev/sda2", path="/.snapshots/1", is_snapshot=True)
    machine = debian(subvolumes=(snapshot,))
    machine = machine.but(mounts=(mount("/", "/dev/sda2", "btrfs"), *machine.mounts[1:]))
    async with wizard_at("Review", machine) as user:
        await user.scrolls_to("skipped /.snapshots/1")
