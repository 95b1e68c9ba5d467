"""Names, limits and the cost of planning datasets."""

import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from screens.kit.pictures import dataset_tree
from tests.support.machines import (
    GIB,
    MIB,
    answers_for,
    codes,
    debian,
    found,
    mount,
    part,
    plan_for,
)
from zinstall.model.paths import is_within, lineage
from zinstall.model.survey import Survey
from zinstall.planner.checks.target import with_survey
from zinstall.planner.commands import create_dataset
from zinstall.planner.source.volumes import volumes_in_place

WORDS = ["кино", "фото", "____", "____-2", "a b", "a_b", "a@b", "ROOT", "ROOT-2", "root", "home"]
folders = st.lists(st.sampled_from(WORDS), min_size=1, max_size=3).map(lambda p: "/" + "/".join(p))


def adding(*places, **tables):
    return plan_for(debian(), datasets={"add": places, **tables.pop("datasets", {})}, **tables)


def properties_at(plan, place):
    """With those that the dataset inherits."""
    by_name = {dataset.name: dataset.properties for dataset in plan.layout.datasets}
    names = reversed(list(lineage(plan.layout.mounted_datasets[place])))
    merged = {k: v for name in names for k, v in by_name.get(name, {}).items()}
    return {k: v for k, v in merged.items() if k != "canmount"}


@given(st.lists(folders, max_size=12), st.booleans())
@settings(max_examples=120)
def test_datasets_nest_as_their_folders_do_and_mount_there(places, home_is_tuned):
    tune = {"/home": {"quota": "9G"}} if home_is_tuned else {}
    plan = adding(*places, datasets={"tune": tune})
    assert codes(plan, "blocker") == []
    names = {d.mountpoint: d.name for d in plan.layout.datasets if d.optional}
    assert set(places) <= names.keys()
    for inner, name in names.items():
        assert not is_within(name, "rpool/ROOT")
        for outer, other in names.items():
            by_custom = not home_is_tuned and outer == "/home" and is_within(inner, "/root")
            assert by_custom or is_within(name, other) == is_within(inner, outer)
    mounted = {"rpool": "", "bpool": "/boot"}
    for dataset in plan.layout.datasets:
        parent, _, own = dataset.name.rpartition("/")
        assert re.fullmatch(r"[\w.-]+", own, re.ASCII)
        assert dataset.name not in mounted
        given_place = (w[11:] for w in create_dataset(dataset).argv if w.startswith("mountpoint="))
        mounted[dataset.name] = next(given_place, f"{mounted[parent]}/{own}")
        assert dataset.mountpoint in (None, mounted[dataset.name])


def test_a_folder_keeps_its_name_if_zfs_takes_that():
    names = adding("/srv/a b/x", "/srv/a_b", "/srv/a_b-2").layout.mounted_datasets
    assert [names[place] for place in ("/srv/a_b", "/srv/a_b-2", "/srv/a b/x", "/root")] == [
        *("rpool/srv/a_b", "rpool/srv/a_b-2", "rpool/srv/a_b-3/x", "rpool/home/root")
    ]


def test_nothing_is_inherited_that_was_meant_for_another_folder():
    own = [part(f"/dev/sda{number}", "ext4") for number in (3, 4)]
    mounts = [
        mount("/home", "/dev/sda3", options=("noexec",)),
        mount("/home/build", "/dev/sda4"),
    ]
    tune = {"/home": {"snapshots": False}}
    plan = plan_for(debian(own=own, mounts=mounts), datasets={"tune": tune})
    assert properties_at(plan, "/root") == {}
    assert properties_at(plan, "/home")["exec"] == "off"
    assert properties_at(plan, "/home/build")["exec"] == "on"


def calls_to_plan(count):
    """Unlike time, this does not vary with the load on the machine."""
    places = [f"/home/{chr(0x4E00 + number)}/x" for number in range(count)]
    tables = {
        "datasets": {"add": places, "tune": {place: {"quota": "1G"} for place in places}},
        "source": {"exclude": [f"{place}/junk" for place in places]},
    }
    survey = Survey(entries=count, sizes=dict.fromkeys(places, MIB), findings=())
    calls = 0

    def count_call(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count_call)
    try:
        plan = with_survey(plan_for(debian(), **tables), survey)
        volumes_in_place(plan.job, plan.selection)
        list(dataset_tree(plan.layout, survey.sizes))
    finally:
        sys.setprofile(None)
    assert codes(plan, "blocker") == []
    return calls


def test_planning_grows_in_step_with_the_datasets():
    calls_to_plan(1)
    assert calls_to_plan(400) < 4.2 * calls_to_plan(100)


@pytest.mark.parametrize(
    ("fits", "too_much", "pool", "cause"),
    [
        ("/a" * 49, "/a" * 50, "rpool", "50 deep"),
        ("/" + "a" * 185, "/" + "a" * 186, "rpool", "192 characters"),
        ("/" + "a" * 126, "/" + "a" * 127, "p" * 64, "192 characters"),
        ("/" + "ж" * 127, "/" + "ж" * 128, "rpool", "255 bytes"),
        ("/var/lib/zinstall2", "/var/lib/zinstall", "rpool", "zinstall's own"),
    ],
)
def test_the_limits_of_a_name(fits, too_much, pool, cause):
    plan = adding(fits, pool={"name": pool})
    assert (codes(plan, "blocker"), fits in plan.layout.mounted_datasets) == ([], True)
    [(level, text)] = found(adding(too_much, pool={"name": pool}), "added-dataset")
    assert (level, cause in text) == ("blocker", True)


def test_a_number_cannot_push_a_name_over_the_limit():
    assert codes(adding("/" + "a" * 184 + "_", "/" + "a" * 184 + "@"), "blocker") == [
        "dataset-name"
    ]


@pytest.mark.parametrize(
    ("place", "tuning", "ashift", "expected"),
    [
        ("/var/log", {"quota": "0.5K"}, 12, ["quota"]),
        ("/var/log", {"quota": "1023K"}, 12, ["quota"]),
        ("/var/log", {"quota": "1M"}, 12, []),
        ("/var/log", {"quota": "1M"}, 14, ["quota"]),
        ("/", {"quota": "100M"}, 12, ["quota"]),
        ("/var/log", {"quota": "1048576T"}, 12, []),
        ("/var/log", {"quota": "999999999.5T"}, 12, ["quota"]),
        ("/var/log", {"recordsize": "4K"}, 12, []),
        ("/var/log", {"recordsize": "4K"}, 13, ["recordsize"]),
    ],
)
def test_the_limits_of_a_property(place, tuning, ashift, expected):
    plan = plan_for(debian(), datasets={"tune": {place: tuning}}, pool={"ashift": ashift})
    assert codes(plan, "blocker") == expected


def test_a_quota_holds_the_files_below_it_and_the_advice_is_enough():
    sizes = {"/srv/кино": GIB, "/srv/фото": GIB, "/srv/фото/raw": GIB}

    def scanned(place, quota):
        plan = adding(*sizes, datasets={"tune": {place: {"quota": quota}}})
        return found(with_survey(plan, Survey(entries=3, sizes=sizes, findings=())), "quota")

    assert scanned("/srv/кино", "1.5G") == []
    [(_, text)] = scanned("/srv/фото", "2G")
    assert text.endswith("at least 2050M.")
    assert scanned("/srv/фото", "2050M") == []


@pytest.mark.parametrize(
    ("tables", "code", "words"),
    [
        ({"pool": {"name": "zil"}}, "pool-name", "pool.name"),
        ({"source": {"subvolume": "@"}}, "source-root", "running one"),
        ({"run": {"bandwidth_limit": "999999999T"}}, "bandwidth-limit", "leave it out"),
        ({"swap": {"kind": "zram", "size": "2T"}}, "swap-size", "never fit"),
        ({"datasets": {"tune": {"/etc": {}}}}, "unknown-dataset", "belongs to the system"),
        ({"datasets": {"tune": {"/root": {}}, "drop": ["/root"]}}, "unknown-dataset", ".drop"),
        ({"datasets": {"tune": {"/home": {}, "/srv/home": {}}}}, "tuned-twice", "one folder"),
    ],
)
def test_an_answer_that_cannot_take_effect_is_refused(tables, code, words):
    machine = debian(memory=8 * GIB, folders={"/home": "/srv/home", "/root": "/root"})
    plan = plan_for(machine, prerequisites={"install": True}, **tables)
    assert codes(plan, "blocker") == [code]
    assert words in found(plan, code)[0][1]


@pytest.mark.parametrize(
    ("table", "key", "value", "words"),
    [
        ("datasets", "add", [1] * 10_001, "at most 10,000 entries"),
        ("datasets", "tune", dict.fromkeys(map(str, range(10_001))), "at most 10,000 entries"),
        ("source", "exclude", [1] * 100_001, "at most 100,000 entries"),
        ("target", "disks", [1] * 256, "at most 255 entries"),
        ("source", "mounts", {"/srv": "copy", "/srv/": "skip"}, "/srv twice"),
        ("datasets", "tune", {"/srv": {}, "//srv": {}}, "/srv twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_list_that_is_too_long_or_ambiguous_is_one_error(table, key, value, words):
    with pytest.raises(ValidationError, match=words) as refusal:
        answers_for(**{table: {key: value}})
    assert refusal.value.error_count() == 1
