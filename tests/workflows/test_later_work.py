"""What was written to the new pools since @install is kept, or the command refuses."""

import pytest

from tests.support.piloting import wizard
from tests.workflows.test_conversion import SECRET, THESIS, fail
from zinstall.model.errors import Refused
from zinstall.model.layout import BOOTED_PROPERTY
from zinstall.system.runner import Result
from zinstall.system.zfs_diff import parse_diff


async def edited(computer, control):
    """As through `recover mount --write`: the system has never booted."""
    await control.convert()
    computer.copy_of(THESIS).write_text("written from outside")


async def test_a_sync_names_an_edit_and_overwrites_it_only_after_a_snapshot(computer, control):
    await edited(computer, control)
    question = (await control.go_on(sync_again=True)).question
    assert (question.key, question.details) == ("booted", (f"changed /{THESIS}",))
    assert computer.copy_of(THESIS).read_text() == "written from outside"
    assert control.state.load().finished
    end = await control.go_on(sync_again=True, overwrite_booted=True)
    assert end.outcome == "done", end.text
    kept = next(computer.folder.glob("@before-sync-*")) / THESIS
    assert kept.read_text() == "written from outside"
    journal = control.state.load()
    assert (journal.consents, THESIS in str(journal.private.findings)) == (
        ("overwrite-booted",),
        True,
    )
    with pytest.raises(Refused, match="@before-sync-"):
        await control.abort(print, wipe=True)


async def test_changes_that_cannot_be_listed_count_as_changes(computer, control):
    await control.convert()
    fail(computer, "diff", Result(1, err="Unable to determine path"), times=2)
    assert "cannot be listed" in (await control.go_on(sync_again=True)).question.text
    with pytest.raises(Refused, match="cannot be examined"):
        await control.abort(print, wipe=True)


async def test_a_wipe_names_edits_and_new_datasets(computer, control):
    await edited(computer, control)
    with pytest.raises(Refused, match=f"changed /{THESIS}"):
        await control.abort(print, wipe=True)
    computer.pools["rpool"].datasets["rpool/photos"] = "/photos"
    with pytest.raises(Refused, match="rpool/photos"):
        await control.abort(print, wipe=True)
    assert ([pool.imported for pool in computer.pools.values()], computer.mounts) == (
        [False] * 2,
        {},
    )
    await control.abort(print, wipe=True, even_if_booted=True)
    assert (computer.pools, control.state.load().consents) == ({}, ("even-if-booted",))


async def test_a_locked_copy_is_not_wiped_unexamined(control):
    await control.convert(passphrase=SECRET, pool={"encryption": "native"})
    with pytest.raises(Refused, match="is encrypted"):
        await control.abort(print, wipe=True)


@pytest.mark.parametrize("sign", [THESIS, "has been booted"])
async def test_the_wizards_wipe_asks_again_when_there_is_work(computer, control, sign):
    await edited(computer, control)
    if sign != THESIS:
        computer.pools["rpool"].properties[BOOTED_PROPERTY] = "yes"
    async with wizard(control) as user:
        await user.picks("Abort the conversion")
        await user.picks("Abort, and wipe")
        await user.types("wipe")
        await user.sees(sign, "Type lose that work")
        await user.types("wipe")
        assert computer.pools
        await user.types("lose that work")
        await user.sees("The run is ended")
    assert computer.pools == {}


def test_a_folder_is_named_only_when_it_changed_by_itself():
    rows = (
        "M\t/\t/at/",
        "M\t/\t/at/etc",
        "+\tF\t/at/etc/two\\0040words\\0377",
        "M\t/\t/at/private",
        "M\t/\t/at/srv",
        "R\tF\t/at/old\t/at/srv/new",
        "-\tF\t/at/(on_delete_queue)",
    )
    assert list(map(str, parse_diff("\n".join(rows), "/at"))) == [
        "added /etc/two words\udcff",
        "changed /private",
        "renamed /old",
    ]
