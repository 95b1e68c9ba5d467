"""What the first release makes, for this one to take up."""

import shutil
import sys
from pathlib import Path

from tests.lab import host
from tests.lab.bench import SCENARIOS, Bench
from tests.lab.flavours import KEPT_UEFI
from tests.lab.images import image_folder
from tests.support import ROOT
from tests.vm import checks

RELEASE = "588aa4d"
PASSPHRASE = "since the first release"


def released_zipapp():
    final = ROOT / f"build/release-{RELEASE}"
    if not final.exists():
        with host.building(final) as folder:
            host.run("git", "-C", ROOT, "archive", f"--output={folder}/source.tar", RELEASE)
            host.run("tar", "-xf", "source.tar", cwd=folder)
            host.run(sys.executable, "-m", "release.build", cwd=folder)
    return final / "dist/zinstall.pyz"


def backed_up_folder():
    """An encrypted system on NEW, and its backup on VAULT. It is made once, and kept."""
    recipe = image_folder(KEPT_UEFI), Path(__file__).read_text()
    final = SCENARIOS.with_name(host.cache_path("released-backup", recipe).name)
    if not final.exists():
        with host.building(final) as folder:
            _convert_and_back_up(folder)
    return final


def _convert_and_back_up(folder):
    with Bench(folder, KEPT_UEFI, unpacked=False) as bench:
        shutil.copy(released_zipapp(), folder / "share/bin/zinstall")
        vault = bench.blank_disk("VAULT", "7G")
        guest = bench.boot_source(bench.old, bench.new)
        secret = f"--passphrase-file {checks.write_secret(guest, 'secret', PASSPHRASE)}"
        pool = {"encryption": "native", "compression": "lz4"}
        convert = checks.write_answers(guest, bench.new.by_id, pool=pool)
        guest.run(f"{convert} --install-missing {secret}")
        guest.power_off()
        guest = bench.boot(bench.new, vault, passphrase=PASSPHRASE)
        guest.run(f"""
            echo 'as the first release saved it' >/home/owner/letter
            zinstall backup {vault.by_id} --erase {vault.by_id} --install-missing {secret}
        """)
        guest.power_off()
