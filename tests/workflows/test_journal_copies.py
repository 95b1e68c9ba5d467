"""Lost, damaged and edited journals, on the pretend computer."""

import json
import shutil

import pytest

from zinstall.model.errors import Refused


async def test_a_journal_that_lags_never_costs_the_copy(computer, control):
    await control.convert(until="prerequisites")
    early = control.state.load()
    await control.go_on(until="copy")
    control.state.save(early)
    assert (await control.go_on()).outcome == "done"
    assert (
        computer.count("--zap-all"),
        computer.count("mkfs.vfat"),
        computer.count("zpool", "create"),
    ) == (1, 1, 2)


async def test_exclusions_survive_in_the_pool_and_stay_off_the_efi_partition(computer, control):
    await control.convert(until="copy", source={"exclude": ["/home/owner/scratch"]})
    assert "owner" not in computer.on_efi("zinstall/journal.json").read_text()
    shutil.rmtree(control.state.folder)
    assert (await control.go_on()).outcome == "done"
    assert not computer.copy_of("home/owner/scratch").exists()


async def test_lost_exclusions_are_asked_for(computer, control):
    await control.convert(until="pools", source={"exclude": ["/home/owner/scratch"]})
    shutil.rmtree(control.state.folder)
    assert (await control.go_on()).question.key == "exclusions-lost"
    assert (
        await control.go_on(answer="exclude", exclude=("/home/owner/scratch",))
    ).outcome == "done"
    assert not computer.copy_of("home/owner/scratch").exists()


@pytest.mark.parametrize(
    "content", ["", '{"version": 1, "nodes"', "[]", '{"version": 1}', "[" * 100_000]
)
async def test_a_damaged_journal_needs_its_other_copy(computer, control, content):
    await control.convert(until="pools")
    control.state.journal_path.write_text(content)
    assert (await control.status()).journal.node("pools").state == "done"
    computer.on_efi("zinstall/journal.json").write_text(content)
    assert (await control.status()).journal.node("pools").state == "done"
    computer.on_efi("zinstall/journal-spare.json").write_text(content)
    with pytest.raises(Refused, match="damaged"):
        await control.go_on()
    await control.abort(print)
    assert not control.state.journal_path.exists()


async def test_a_newer_journal_is_refused(control):
    await control.convert(until="pools")
    control.state.journal_path.write_text('{"version": 2}')
    with pytest.raises(Refused, match="newer zinstall"):
        await control.go_on()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"name": "rpool"', '"name": "-f"'),
        ('"mountpoint": "/home"', '"mountpoint": "/../../home"'),
        ('"guid": "', '"guid": "0'),
    ],
)
async def test_an_edited_journal_on_the_efi_partition_is_not_acted_on(computer, control, old, new):
    await control.convert(until="pools")
    shutil.rmtree(control.state.folder)
    computer.on_efi("zinstall/journal-spare.json").unlink()
    mirror = computer.on_efi("zinstall/journal.json")
    assert old in mirror.read_text()
    mirror.write_text(mirror.read_text().replace(old, new))
    with pytest.raises(Refused, match="damaged"):
        await control.go_on()


async def test_an_edited_journal_cannot_add_packages(computer, control):
    await control.convert(until="pools")
    shutil.rmtree(control.state.folder)
    mirror = computer.on_efi("zinstall/journal.json")
    edited = json.loads(mirror.read_text())
    edited["layout"]["packages"]["host"] = ["telnetd"]
    mirror.write_text(json.dumps(edited))
    assert (await control.status()).journal.job.packages.host == ()


async def test_exclusions_that_are_named_again_are_checked(computer, control):
    await control.convert(until="pools", source={"exclude": ["/home/owner/scratch"]})
    shutil.rmtree(control.state.folder)
    await control.go_on()
    end = await control.go_on(answer="exclude", exclude=("/etc",))
    assert (end.question.key, "Name the paths again" in end.text) == ("exclusions-lost", True)
