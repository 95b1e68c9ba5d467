import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zinstall.model.smart import SmartReport
from zinstall.planner.storage.ashift import detect_ashift


def disk(logical=None, physical=None, protocol="ATA"):
    return SmartReport(protocol=protocol, logical_sector=logical, physical_sector=physical)


@pytest.mark.parametrize(
    ("smart", "kernel", "value", "confidence", "words"),
    [
        (disk(512, 4096), (), 12, "reported", "smartctl reports 4096-byte physical"),
        (disk(4096, 4096), (4096, 4096), 12, "reported", "smartctl reports 4096-byte physical"),
        (disk(512, 8192), (512, 512), 13, "reported", "ashift 13"),
        (disk(512, 512), (512, 512), 12, "inferred", "512-byte physical"),
        (disk(512, protocol="SCSI"), (), 12, "inferred", "physical size is not known"),
        (disk(512, protocol="NVMe"), (512, 512), 12, "inferred", "NVMe"),
        (disk(4096, protocol="NVMe"), (), 12, "reported", "4096-byte logical"),
        (disk(512, protocol="NVMe"), (512, 16384), 14, "reported", "The kernel reports"),
        (None, (512, 4096), 12, "reported", "The kernel reports"),
        (None, (512, 131072), 12, "inferred", "128 KiB is implausible and was not followed"),
        (disk(520, 4160), (), 12, "assumed", "not a power of two"),
        (None, (), 12, "assumed", "assumed"),
        (None, (0, 0), 12, "assumed", "assumed"),
        (SmartReport(error="Permission denied"), (), 12, "assumed", "assumed"),
    ],
)
def test_value_and_reason(smart, kernel, value, confidence, words):
    ashift = detect_ashift(smart, *kernel)
    assert (ashift.value, ashift.confidence, ashift.sector_mismatch) == (value, confidence, False)
    assert words in ashift.reason


def test_an_enclosure_that_changes_the_logical_size():
    ashift = detect_ashift(disk(512, 4096), 4096, 4096, usb=True)
    assert ashift.sector_mismatch
    assert "disagree" in ashift.reason
    assert ashift.evidence == (
        "smartctl: 512 B logical, 4096 B physical",
        "kernel: 4096 B logical, 4096 B physical",
    )


@pytest.mark.parametrize(
    ("smart", "doubted"),
    [(None, True), (disk(), True), (disk(512, 512, "SCSI"), True), (disk(512, 4096), False)],
)
def test_usb_is_doubted_unless_smartctl_saw_past_the_bridge(smart, doubted):
    assert ("USB" in detect_ashift(smart, 512, 512, usb=True).reason) == doubted


sizes = st.none() | st.sampled_from([2**n for n in range(21)]) | st.integers(-1, 2**70)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.tuples(sizes, sizes, sizes, sizes), st.sampled_from(["ATA", "NVMe"]), st.booleans())
def test_any_claims_give_a_safe_explained_value(claims, protocol, usb):
    ashift = detect_ashift(disk(*claims[:2], protocol), *claims[2:], usb=usb)
    plausible = [size for size in claims if size in [2**n for n in range(9, 15)]]
    assert 2**ashift.value == max([4096, *plausible])
    assert ("assumed" in ashift.reason) == (ashift.confidence == "assumed") == (not plausible)
    assert ashift.reason.count(".") in (1, 2)
    assert all(len(line) <= 70 for line in ashift.evidence)
