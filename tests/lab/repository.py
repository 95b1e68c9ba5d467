"""The apt repository on a source's own disk, which stands in for Debian's mirror."""

import gzip
import hashlib
import shutil

from tests.lab.base import in_tree

PREBUILT = "usr/local/lib/prebuilt"
# DKMS reads this after the package's own settings. For another kernel, the build fails.
SKIP_THE_COMPILE = f"""\
PRE_BUILD=
POST_BUILD=
CLEAN=true
MAKE[0]="cp -r /{PREBUILT}/$kernelver/module ."
STRIP=(no)
"""
KEEP_MODULES = f"""
    kernel=$1
    . /usr/src/zfs-*/dkms.conf 2>/dev/null
    for n in "${{!BUILT_MODULE_NAME[@]}}"; do
        folder=/{PREBUILT}/$kernel/${{BUILT_MODULE_LOCATION[n]}} name=${{BUILT_MODULE_NAME[n]}}.ko
        mkdir -p "$folder"
        xzcat --force "/usr/lib/modules/$kernel/updates/dkms/$name"* >"$folder/$name" || exit
    done
"""


def offer_zfs_dkms(tree, kernel):
    """Debian's own package, but with the modules ready: compiling under emulation takes hours."""
    in_tree(tree, "bash", "-c", KEEP_MODULES, "bash", kernel)
    (tree / "etc/dkms/zfs.conf").write_text(SKIP_THE_COMPILE)
    query = ("dpkg-query", "-W", "-f=${Version}", "zfs-dkms")
    version = in_tree(tree, *query, capture_output=True, text=True).stdout
    download = ("apt-get", "-o", "APT::Sandbox::User=root", "download", f"zfs-dkms={version}")
    in_tree(tree, "env", "--chdir=/spare", *download)


def make_repository(tree, suite, with_contrib):
    """Guests have no network, so their only apt source is a folder laid out like Debian's."""
    repository = tree / "srv/repo"
    for package in (tree / "spare").glob("*.deb"):
        pool = repository / "pool" / ("contrib" if package.name.startswith("zfs") else "main")
        pool.mkdir(parents=True, exist_ok=True)
        package.rename(pool / package.name.replace("%3a", "."))
    shutil.rmtree(tree / "spare")
    age = "oldstable" if suite == "bookworm" else "stable"
    release = [f"Origin: Debian\nSuite: {age}\nCodename: {suite}\nArchitectures: amd64"]
    release.append("Components: main contrib\nDate: Sat, 01 Jan 2000 00:00:00 UTC\nSHA256:")
    for component in ("main", "contrib"):
        scan = ("env", "--chdir=/srv/repo", "dpkg-scanpackages", f"pool/{component}")
        index = in_tree(tree, *scan, capture_output=True).stdout
        for name, content in (("Packages", index), ("Packages.gz", gzip.compress(index))):
            relative = f"{component}/binary-amd64/{name}"
            (repository / "dists" / suite / relative).parent.mkdir(parents=True, exist_ok=True)
            (repository / "dists" / suite / relative).write_bytes(content)
            release.append(f" {hashlib.sha256(content).hexdigest()} {len(content)} {relative}")
    (repository / "dists" / suite / "Release").write_text("\n".join(release) + "\n")
    components = "main contrib" if with_contrib else "main"
    source = f"deb [trusted=yes] file:/srv/repo {suite} {components}\n"
    (tree / "etc/apt/sources.list").write_text(source)
