"""A chroot for the script of boot environments, with a `zfs` that keeps its pools in a table."""

from steps.boot.environment_files import environment_files
from tests.support.machines import GIB, debian, plan_for
from tests.support.shell_root import ShellRoot
from zinstall.model.environments import Start
from zinstall.planner.environments import places

ROOTS, BOOTS = "rpool/ROOT", "bpool/BOOT"
KERNEL = "6.12.9-amd64"
ALONE = "/alone"
"""What a mount of a root dataset shows."""
TOOLS = ("awk", "date", "find", "flock")
# Rows of name, property and value, oldest first. A snapshot's `used` is taken from `available`.
_ZFS = r"""
BEGIN {
    FS = OFS = "\t"; verb = ARGV[1]; target = ARGV[ARGC - 1]
    for (n = 2; n < ARGC - 1; n++) {
        if (ARGV[n] ~ /=/) settings[ARGV[n]]
        else if (ARGV[n] ~ /^-(.*o|[dtsS])$/) { flag = ARGV[n]; option[flag] = ARGV[++n] }
        if (flag == "-o" && ARGV[n] ~ /=/) settings[ARGV[n]]
    }
    while ((getline <"/pools") > 0) {
        if (!($1 in known)) names[known[$1] = ++count] = $1
        values[$1, $2] = $3; rows[++lines] = $0
    }
    close("/pools")
    if (verb == "list") list()
    else if (verb == "snapshot" && !(target in known)) { put("creation=1"); set() }
    else if (!(target in known)) exit 1
    else if (verb == "get") {
        for (first = ARGC - 1; ARGV[first - 1] ~ /^.pool/; first--) continue
        for (n = first; n < ARGC; n++) print row(ARGV[n], ARGV[first - 1], "\n")
    }
    else if (verb == "set") set()
    else if (verb == "inherit") put(ARGV[2] "=-")
    else if (verb == "destroy") destroy()
    else exit 1
}
function put(pair) { sub(/=/, "\t", pair); print target, pair >>"/pools" }
function set(    pair) { for (pair in settings) put(pair) }
function value(name, key,    pool, room, other) {
    if (key == "name") return name
    if (key == "usedbysnapshots") {
        for (other in known) if (index(other, name "@") == 1) room += value(other, "used")
        return sprintf("%.0f", room)
    }
    if (key == "available") {
        pool = substr(name, 1, 5); room = values[pool, "size"]
        for (other in known) if (index(other, pool "/") == 1) room -= value(other, "used")
        return sprintf("%.0f", room)
    }
    return (name, key) in values ? values[name, key] : key ~ /^(userrefs|written|used)$/ ? 0 : "-"
}
function row(name, columns, between,    keys, total, k, text) {
    total = split(columns, keys, ",")
    for (k = 1; k <= total; k++) text = text (k > 1 ? between : "") value(name, keys[k])
    return text
}
function within(name) { return name == target || index(name, target "/") + index(name, target "@") }
function list(    n, name, kinds) {
    kinds = "-t" in option ? option["-t"] : "filesystem"
    for (n = 1; n <= count; n++) {
        name = names["-S" in option ? count + 1 - n : n]
        if (within(name) && index(kinds, name ~ /@/ ? "snapshot" : "filesystem"))
            print row(name, option["-o"], "\t")
    }
}
function destroy(    n, fields) {
    if (value(target, "userrefs") != 0 || value(target, "clones") != "-") exit 1
    for (n = 1; n <= lines; n++) {
        split(rows[n], fields, "\t")
        if (!within(fields[1])) print rows[n] >"/pools"
    }
}
"""
_STAND_INS = {
    "/zfs.awk": _ZFS,
    "/bin/zfs": """#!/bin/sh
        [ ! -e /failing ] || ! echo "$*" | grep -qf /failing || exit 1
        exec flock /pools awk -f /zfs.awk -- "$@" """,
    "/bin/zpool": '#!/bin/sh\n[ "$1" != get ] || cat /features',
    "/bin/findmnt": "#!/bin/sh\ncat /running",
    "/bin/mount": f'#!/bin/sh\nfor place; do :; done\n[ -d {ALONE} ] && ln -s {ALONE} "$place"',
    "/bin/umount": '#!/bin/sh\nrm "$1"',
    "/bin/mountpoint": '#!/bin/sh\n[ ! -e "$2/.unmounted" ]',
    "/bin/systemctl": '#!/bin/sh\necho "$*" >>/systemctl\ngrep -qsx -- "$3" /active',
    "/bin/setsid": "#!/bin/sh",
    "/bin/logger": "#!/bin/sh\ncat",
    "/bin/uname": f"#!/bin/sh\necho {KERNEL}",
    "/proc/sys/kernel/random/uuid": "token\n",
    "/running": f"{ROOTS}/debian\n",
    "/features": "feature@lz4_compress\tactive\nfeature@novel\tdisabled\n",
    "/pools": "",
    "/run/.keep": "",
    f"{ALONE}/etc/hostname": "",
    f"/boot/vmlinuz-{KERNEL}": "kernel",
    places.ENTRY: f'if [ -z "$zinstall_kernel" ]; then set zinstall_kernel={KERNEL}; fi\n',
    places.START: places.start_text(Start(start="debian")),
    places.BEFORE_APT: "",
}


class ScriptRoot(ShellRoot):
    def set_up(self):
        layout = plan_for(debian(), upkeep={"boot_environments": True}).layout
        self.furnish(environment_files(layout) | _STAND_INS, TOOLS)
        self.link("/proc/1/root", "/")
        for parent in (ROOTS, BOOTS):
            self.set(parent[:5], size=100 * GIB, used=GIB)
            self.set(parent, creation=0)
        self.add("debian")
        return self

    def set(self, name, **properties):
        with self.path("/pools").open("a") as table:
            table.writelines(f"{name}\t{key}\t{value}\n" for key, value in properties.items())

    def add(self, state, why=None, **properties):
        """In both pools."""
        for parent in (ROOTS, BOOTS):
            self.set(f"{parent}/{state}", **{"creation": 0, **properties})
            self.set(f"{parent}/{state}", **{"org.zinstall:why": why} if why else {})

    def _rows(self):
        return [line.split("\t") for line in self.read("/pools").splitlines()]

    def label(self, state, key):
        return {(name, key): value for name, key, value in self._rows()}.get(
            (f"{ROOTS}/{state}", f"org.zinstall:{key}")
        )

    def below(self, parent):
        names = dict.fromkeys(row[0] for row in self._rows())
        return [name.removeprefix(f"{parent}/") for name in names if name.startswith(f"{parent}/")]

    def snapshots(self):
        """Their short names, which both pools have to agree on."""
        assert self.below(ROOTS) == self.below(BOOTS)
        return [state.partition("@")[2] for state in self.below(ROOTS) if "@" in state]

    @property
    def start(self):
        return places.parse_start(self.read(places.START))

    def arm(self, **start):
        self.write(places.START, places.start_text(self.start.but(**start)))

    def script(self, *words, expect=0):
        status, said = self.run(places.SCRIPT, *words)
        assert status == expect, said
        return said
