"""Contents are compared by default, and while the services still run."""

import os

import pytest

from tests.support import trees
from tests.support.fakes.computer import SERVICES
from zinstall.system.host import Host
from zinstall.transfer import compare

THESIS = "home/owner/thesis.txt"


@pytest.fixture
def read_while_stopped(computer, monkeypatch):
    monkeypatch.setattr("zinstall.transfer.inventory._RACY_NS", 0)
    paths, same_content = [], compare.same_content

    def watch(source, *rest):
        if computer.running != set(SERVICES):
            paths.append(os.path.basename(source))
        return same_content(source, *rest)

    monkeypatch.setattr(compare, "same_content", watch)
    return paths


def test_verify_compares_contents_unless_told_not_to(zinstall, folders):
    (folders.source / "file").write_text("right")
    zinstall("copy", folders.source, folders.target)
    trees.rewrite_invisibly(folders.target / "file")
    assert "content differs" in zinstall("verify", folders.source, folders.target, expect=1)
    assert "no differences" in zinstall("verify", folders.source, folders.target, "--metadata")


@pytest.mark.parametrize("times", [1, 9])
async def test_wrong_contents_are_mended_or_asked_about_before_the_downtime(
    computer, control, monkeypatch, times
):
    left, same_content = [times], compare.same_content

    def spoil_first(source, target, *rest):
        if source.endswith(THESIS.encode()) and left[0]:
            left[0] -= 1
            trees.rewrite_invisibly(computer.root / os.fsdecode(target))
        return same_content(source, target, *rest)

    monkeypatch.setattr(compare, "same_content", spoil_first)
    end = await control.convert(run={"workers": 1})
    if times > 1:
        assert (end.outcome, computer.running) == ("waiting", set(SERVICES))
        assert end.question.details == (f"/{THESIS}: content differs",)
        left[0] = 0
        end = await control.go_on(answer="retry")
    assert (end.outcome, left) == ("done", [0])
    assert computer.copy_of(THESIS).read_bytes() == (computer.source / THESIS).read_bytes()


@pytest.mark.parametrize("reboots", [False, True])
async def test_the_downtime_reads_only_what_changed(
    computer, control, monkeypatch, read_while_stopped, reboots
):
    await control.convert(until="copy", run={"workers": 1})
    if reboots:
        computer.reboot()
        monkeypatch.setattr(Host, "boot_id", "another")
    await control.go_on(until="quiesce")
    (computer.source / THESIS).write_text("a last thought")
    assert (await control.go_on()).outcome == "done"
    assert read_while_stopped == [b"thesis.txt"]
