"""What holds for every disk that is shared, from the conversion to the reclaim."""

import random
from collections import Counter
from itertools import pairwise

from tests.support.machines import GIB, MIB, codes, found
from tests.support.one_disk import (
    EXTENT,
    OWN_LOADERS,
    SHARED_LOADERS,
    bios_boot,
    converted,
    efi,
    in_lvm,
    laid_out,
    partition,
    reclaiming,
    sharing,
    staying,
    swap,
)
from zinstall.model.text import size_text
from zinstall.planner.room.pictures import BAR_WIDTH, picture_line
from zinstall.planner.room.reclaim import front_of

CASES = 200


def random_case(seed):
    """A machine, and the choices for it. A third of the disks are not aligned."""
    chance = random.Random(seed)
    unit, numbers = chance.choice([MIB, MIB, 512]), iter(chance.sample(range(1, 12), 11))

    def size(least, most):
        return chance.randrange(least * GIB, most * GIB, unit)

    filesystem, firmware = chance.choice(["ext4", "ext4", "btrfs"]), chance.choice(["uefi", "bios"])
    whole = size(8, 90)
    if chance.random() < 0.3:
        root = int(chance.choice([1, chance.uniform(0.5, 1)]) * (whole - GIB - 20 * MIB))
        volumes = whole, root // EXTENT * EXTENT, filesystem, chance.random() < 0.5
        own = [partition(next(numbers), GIB, "ext4", "/boot"), in_lvm(next(numbers), *volumes)]
    else:
        own = [partition(next(numbers), whole, filesystem, "/"), swap(next(numbers))]
    own += [partition(next(numbers), size(8, 90), "ext4", "/home")] * (chance.random() < 0.3)
    others = [partition(next(numbers), size(1, 40), "xfs") for _ in range(chance.choice([0, 0, 2]))]
    items = [*own, *others, *(size(0, 60) for _ in range(chance.choice([0, 1, 2])))]
    chance.shuffle(items)
    items.insert(0, efi(next(numbers)) if firmware == "uefi" else bios_boot(next(numbers)))
    end = MIB + sum(item if isinstance(item, int) else item.size for item in items)
    used, tail = size(1, chance.choice([4, 50])), chance.choice([33 * 512, MIB, 9 * MIB])
    machine = laid_out(*items, size=end + tail, used=used, firmware=firmware)
    named = [part.partition_number for part in others[: chance.choice([0, 0, 1, 2])]]
    space = chance.choice([None, "free"] if named else ["free", "shrink", "shrink"])
    return machine, space, named


def assert_apart(disk, present, *planned):
    stretches = sorted((part.start, part.start + part.size) for part in (*present, *planned))
    assert all(end <= start for (_, end), (start, _) in pairwise(stretches))
    assert all(part.size > 0 and part.start % MIB == part.size % MIB == 0 for part in planned)
    assert all(part.start >= MIB and part.end <= disk.size - MIB for part in planned)
    numbers = [*(part.partition_number for part in present), *(part.number for part in planned)]
    assert len(set(numbers)) == len(numbers)


def assert_sound_shrink(machine, shrink):
    assert min(machine.soundness[shrink.mount].least, shrink.size.before) <= shrink.size.after
    assert shrink.size.after <= shrink.size.before
    assert shrink.partition_size < shrink.partition.size
    is_offline = shrink.filesystem == "ext4" and shrink.size.after < shrink.size.before
    assert bool(shrink.boot_area) == is_offline
    if shrink.volume:
        assert shrink.volume.physical.after == shrink.partition_size - shrink.luks_header
        assert MIB + shrink.size.after + GIB <= shrink.volume.physical.after
        assert shrink.size.after % EXTENT == 0
    else:
        assert shrink.size.after <= shrink.partition_size


def assert_reclaim_as_promised(machine, conversion):
    """The conversion counts on the firmware's partitions only if the old system is alone."""
    is_alone = all(part.filesystem != "xfs" for part in machine.disks[0].partitions)
    machine, record = converted(machine, conversion)
    job = reclaiming(machine, record, OWN_LOADERS if is_alone else SHARED_LOADERS).require_job()
    (disk,), (before,) = machine.disks, record.layout.disks
    going = [p for p in disk.partitions if any(at.is_at(p) for at in job.reclaiming.going)]
    others = [p for p in disk.partitions if p not in going and not p.partition_label]
    assert all(part.filesystem != "xfs" and not part.partition_label for part in going)
    assert {"xfs", "vfat", None} >= {part.filesystem for part in others}
    assert_apart(disk, others, *job.home.partitions)
    if job.moves:
        assert_apart(disk, others, *before.partitions, *front_of(job).partitions)
    size = job.home.partition("rpool").size
    (drawn,) = (each.size for each in conversion.pictures[-1].segments if each.name == "rpool")
    gain, slack = size - before.partition("rpool").size, size - drawn
    assert gain >= 0
    if promise := found(conversion, "reclaim"):
        assert f" {size_text(gain - slack)} more" in promise[0][1]
    # A BIOS partition goes even from a disk on which others stay.
    assert slack in ((0,) if is_alone or machine.firmware == "uefi" else (0, MIB))
    assert not found(conversion, "no-reclaim") or gain < sum(part.size for part in going) / 2 + MIB
    return "moves" if job.moves else "grows" if gain else "stays"


def check(seed):
    machine, space, named = random_case(seed)
    plan, (disk,) = sharing(machine, space, named), machine.disks
    if blockers := codes(plan, "blocker"):
        assert {"no-room", "too-full", "no-shrink", "partitions"} & set(blockers)
        return ["refused"]
    room = plan.job.room
    assert sorted(place.number for place in room.erased) == sorted(named)
    assert_apart(disk, staying(disk, room), *plan.layout.disks[0].partitions)
    assert plan.layout.disks[0].partition("rpool").size >= GIB
    assert {len(picture_line(picture)) for picture in plan.pictures} == {BAR_WIDTH + 11}
    if room.shrink:
        assert_sound_shrink(machine, room.shrink)
    return ["named" if named else space, assert_reclaim_as_promised(machine, plan)]


def test_on_any_disk_nothing_overlaps_and_the_reclaim_brings_what_was_promised():
    outcomes = Counter()
    for seed in range(CASES):
        try:
            outcomes.update(check(seed))
        except Exception as error:
            error.add_note(f"The seed is {seed}.")
            raise
    assert set(outcomes) == {"refused", "named", "free", "shrink", "moves", "grows", "stays"}
    assert min(outcomes.values()) >= 5
