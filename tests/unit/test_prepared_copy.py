"""Passes that leave a set-up alone, and the short verification of a read-only source."""

import os
import random
import shutil

import pytest

from tests.support import trees
from tests.support.fakes.computer import write_files
from tests.support.folders import tick
from zinstall.system.threads import Stop
from zinstall.transfer import inventory
from zinstall.transfer.altered import altered_since, copied_stamps, is_as_stamped


def known(folders):
    return inventory.Inventory(inventory.inventory_path(folders.inventories, folders.volume))


async def test_all_that_a_set_up_does_is_found_and_outlasts_a_pass(folders):
    names = ("edited", "removed", "renamed", "linked", "gone/deep/file", "same", "later")
    write_files(folders.source, {f"etc/{name}": name for name in names})
    await folders.copy()
    tick()
    began, etc = inventory.file_time(), folders.target / "etc"
    write_files(etc, {"edited": "anew", "new/deep/[*]": "made"})
    (etc / "removed").unlink()
    (etc / "renamed").rename(etc / "moved")
    (etc / "link").hardlink_to(etc / "linked")
    shutil.rmtree(etc / "gone")
    write_files(folders.source, {"etc/later": "changed", "etc/added": "meanwhile"})
    with known(folders) as copied:
        found = sorted(map(os.fsdecode, altered_since(folders.volume, copied, began, Stop())))
    expected = "edited gone link linked moved new removed renamed".split()
    assert found == [f"etc/{name}" for name in expected]

    before = trees.describe(etc)
    folders.volume = folders.volume.but(untouched=tuple(found))
    await folders.copy()
    after = trees.describe(etc)
    assert {name for name in before | after if before.get(name) != after.get(name)} <= {
        *(".", "later", "added")
    }
    assert ((etc / "later").read_text(), folders.verdict().differences) == ("changed", [])
    folders.volume = folders.volume.but(untouched=())
    await folders.copy()
    assert trees.describe(folders.target) == trees.describe(folders.source)


async def test_a_change_deep_in_a_folder_that_the_set_up_removed_shows(folders):
    write_files(folders.source, {"gone/deep/file": "text"})
    await folders.copy()
    with known(folders) as copied:
        stamps = {
            f"{folders.source}/{os.fsdecode(p)}": s for p, s in copied_stamps(copied, b"gone")
        }
    assert all(is_as_stamped(*each) for each in stamps.items())
    tick()
    trees.rewrite_invisibly(folders.source / "gone/deep/file")
    assert not all(is_as_stamped(*each) for each in stamps.items())


@pytest.mark.parametrize("seed", range(6))
async def test_the_short_verification_compares_all_that_the_whole_one_would(folders, seed):
    rng, folders.holder = random.Random(seed), "held"
    trees.grow(rng, folders.source, 6)
    await folders.copy()
    folders.verdict()
    for _ in range(3):
        trees.change(rng, folders.source)
    tick()
    await folders.copy(is_read_only=True)
    aside = shutil.copytree(folders.inventories, folders.scratch / "same")
    short = folders.verdict(is_read_only=True)
    folders.inventories = aside
    assert short == folders.verdict()
    assert (short.differences, short.compared > 0) == ([], True)


async def test_it_finds_a_file_that_arrived_damaged(folders):
    folders.holder = "held"
    write_files(folders.source, {"a/b/c/file": "right", "other/file": "text"})
    await folders.copy()
    folders.verdict()
    write_files(folders.source, {"a/b/c/file": "newer text"})
    await folders.copy(is_read_only=True)
    trees.rewrite_invisibly(folders.target / "a/b/c/file")
    assert [d.path for d in folders.verdict(is_read_only=True).differences] == ["/a/b/c/file"]
