"""The layout that boot environments need, and how two pools' listings become saved states."""

import pytest

from tests.support.machines import debian, plan_for
from zinstall.model.environments import Start
from zinstall.model.errors import BadInput
from zinstall.model.paths import GRUB_FOLDER, STATE_FOLDER
from zinstall.planner.environments import places, states, wording

DATABASE = "/var/lib/postgresql"


def listed(parent, *paths, **labels):
    """`labels` has the rest of some rows, from userrefs on."""
    rows = ((f"{parent}/{p}", "5", "100", *labels.get(p, "-" * 6)) for p in paths)
    return states.halves(parent, rows)


def paired(roots, boots=None, start=None, outgrown=None, **labels):
    halves = listed("rpool/ROOT", *roots, **labels), listed("bpool/BOOT", *(boots or roots))
    found = states.saved_states(*halves, "debian", start or Start(), outgrown or {})
    return {state.name: state for state in found}


def test_what_must_not_go_back_gets_datasets_of_its_own():
    plain = plan_for(debian()).layout
    layout = plan_for(debian(), upkeep={"boot_environments": True}).layout
    assert (plain.has_environments, plain.grub_path) == (False, "/BOOT/debian@/grub")
    assert (layout.has_environments, layout.grub_path) == (True, "/grub@")
    shared = {GRUB_FOLDER: "bpool/grub", STATE_FOLDER: "rpool/zinstall-state"}
    assert layout.mounted_datasets == plain.mounted_datasets | shared
    properties = {dataset.name: dataset.properties for dataset in layout.datasets}
    assert properties["bpool/BOOT/debian"]["canmount"] == "noauto"
    for parent in ("rpool/ROOT", "bpool/BOOT"):
        assert properties[parent]["org.openzfs.systemd:ignore"] == "on"
    assert places.with_environments(layout) == layout


def test_the_mounts_are_ahead_of_the_record():
    layout = plan_for(debian()).layout
    sources = {"/": "rpool/ROOT/debian-good"}
    for foreign in ({}, {STATE_FOLDER: "tank/zinstall-state"}):
        assert places.as_mounted(layout, sources | foreign) == layout
    mounted = places.as_mounted(layout, sources | {STATE_FOLDER: "rpool/zinstall-state"})
    assert (mounted.environment.root, mounted.environment.boot, mounted.has_environments) == (
        "rpool/ROOT/debian-good",
        "bpool/BOOT/debian-good",
        True,
    )


def test_data_gets_a_dataset_unless_that_is_dropped():
    machine = debian(workloads={DATABASE: "PostgreSQL"})
    assert plan_for(machine).layout.mounted_datasets[DATABASE] == f"rpool{DATABASE}"
    for tables in ({"datasets": {"drop": [DATABASE]}}, {"source": {"exclude": [DATABASE]}}):
        assert DATABASE not in plan_for(machine, **tables).layout.mounted_datasets


def test_no_folder_takes_the_name_of_zinstalls_dataset():
    tables = {"datasets": {"add": ["/zinstall-state"]}, "upkeep": {"boot_environments": True}}
    names = [dataset.name for dataset in plan_for(debian(), **tables).layout.datasets]
    assert len(names) == len(set(names))


def test_the_start_file_is_read_back_whatever_else_is_in_it():
    start = Start(start="debian", once="debian-a", fallback="debian@apt-1-2")
    assert places.parse_start(f"# mine\nzinstall_later='x'\n{places.start_text(start)}") == start


def test_only_pairs_that_can_boot_are_states():
    both = ("debian", "debian@install", "debian@copied", "debian@backup-0a1b2c3d-1", "debian@a b")
    found = paired([*both, "debian@hourly", "debian/var", "bare"], [*both, "debian@half"])
    assert {name: (s.why, s.size, s.why_not) for name, s in found.items()} == {
        "debian": ("", 200, ""),
        "install": ("conversion", 200, ""),
        "bare": ("", 100, states.NO_KERNEL),
    }


def test_a_state_has_its_roles_and_no_kernel_that_it_only_inherits():
    labels = {
        "debian@apt-1-1": ("1", "-", "apt", "a b a c d +7", "6.1", "-"),
        "debian@install": ("0", "-", "-", "-", "6.12", "yes"),
        "other": ("-", "rpool/ROOT/debian@install", "-", "-", "6.1", "yes"),
    }
    start = Start(start="debian", once="other", fallback="debian@apt-1-1")
    found = paired(["debian", *labels], None, start, {"debian@install": "luks"}, **labels)
    assert [(wording.reason(s), s.kernel, wording.roles(s)) for s in found.values()] == [
        ("boot environment", "", ["running", "default"]),
        ("apt: a, b, c and 8 more", "6.1", ["fallback", "kept"]),
        ("conversion", "", ["cannot start"]),
        ("boot environment, made from install", "6.1", ["next boot only", "kept"]),
    ]


def test_a_name_that_several_have_needs_its_environment():
    found = [*paired(["debian", "other", "debian@a", "other@a", "debian@other"]).values()]
    assert states.find_state(found, "other@a").path == "other@a"
    assert states.find_state(found, "other").kind == "environment"
    with pytest.raises(BadInput, match="Name one: debian@a, other@a"):
        states.find_state(found, "a")


@pytest.mark.parametrize(
    "name", ["", "-r", "a b", "a@b", "a'b", "é", "a\n", "x" * 61, "apt-1", "backup-1", "debian"]
)
def test_a_new_name_is_plain_free_and_not_an_automatic_one(name):
    with pytest.raises(BadInput):
        states.check_new_name(name, ["debian"])
