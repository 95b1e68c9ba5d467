"""A writer under tmux holds the run, and a copy that was written past is synced before it boots."""

import re
import shutil
import subprocess

import pytest

from tests.lab.flavours import SMALL_UEFI
from tests.lab.guest import SHARE
from tests.vm import checks

pytestmark = pytest.mark.vm
DATABASE, THESIS = "/srv/store/000003.log", "/home/owner/papers/thesis.txt"
WRITER = f"exec 3>>{DATABASE}; while echo row >&3; do sleep 2 3>&-; done"
TMUX = f"LC_ALL=C.UTF-8 LD_LIBRARY_PATH={SHARE}/tmux {SHARE}/tmux/tmux"
TEE = "2>&1 | tee -a /root/zinstall.txt; exit ${PIPESTATUS[0]}"


def lend_tmux(guest):
    """The host's, with the libraries that no guest has."""
    program = shutil.which("tmux")
    libraries = subprocess.check_output(["ldd", program], text=True)
    (guest.share / "tmux").mkdir()
    for path in (program, *re.findall(r"=> (\S*/lib(?:event|utempter|jemalloc)\S*)", libraries)):
        shutil.copy(path, guest.share / "tmux")


def test_a_writer_and_a_stale_copy(make_bench):
    bench = make_bench(SMALL_UEFI)
    guest = bench.boot(bench.old, bench.new)
    lend_tmux(guest)
    guest.run(f"{TMUX} new-session -d '{WRITER}'")
    guest.run(f"until test -s {DATABASE}; do sleep 1; done", timeout=120)
    convert = checks.write_answers(guest, bench.new.by_id, pool={"compression": "lz4"})

    guest.run(f"{convert} {TEE}", expect=4, timeout=3000)
    [waiting] = [node for node in checks.journal(guest)["nodes"] if node["state"] == "waiting"]
    assert waiting["name"] == "quiesce"

    guest.run(f"{TMUX} kill-server")
    guest.run(f"zinstall resume --answer retry {TEE}")
    left_behind = checks.journal(guest)["private"]["left_behind"]
    next_boots = [
        guest.run(f"zinstall {verb}; efibootmgr | grep BootNext", expect=None).status == 0
        for verb in ("trial", "start-services")
    ]
    guest.run(f"echo a new chapter >>{THESIS}")
    guest.power_off()

    # Of all that a shutdown and a boot write, only the owner's data counts.
    guest = bench.boot(bench.old, bench.new)
    checks.assert_old_system(guest)
    refusal = " ".join(guest.run("zinstall trial", expect=3).output.split())
    assert "`zinstall sync`" in refusal
    named = set(re.findall(r"/[\w./-]*\w", refusal))
    guest.run("zinstall sync")
    expected = checks.source_manifest(guest)
    guest.run("zinstall trial")
    guest.power_off()

    guest = bench.boot(bench.old, bench.new)
    checks.assert_new_system(guest)
    checks.assert_matches(guest, expected)
    assert guest.output(f"tail -qn 1 {THESIS} {DATABASE}") == "a new chapter\nrow"
    guest.run("timeout 60 sh -c 'while systemctl -q is-active zinstall-trial; do sleep 1; done'")
    guest.run(f"mount {bench.old.by_id}-part2 /mnt; echo later >/mnt/srv/later; umount /mnt")
    commit = guest.run("zinstall commit", expect=None)
    guest.power_off()

    guest = bench.boot(bench.old, bench.new)
    guest.run("zinstall abort")
    guest.power_off()
    guest = bench.start(bench.new, fresh_firmware=True)
    guest.console.expect("Shell> |No bootable option", timeout=300)

    assert [line.partition(" writes ")[2] for line in waiting["question"]["details"]] == [DATABASE]
    assert (left_behind, next_boots) == ([], [True, False])
    assert named == {THESIS, "/home/owner/thesis-link.txt", "/var/lib/ledger/entries"}
    assert (commit.status, "copied: /srv/later." in " ".join(commit.output.split())) == (3, True)
