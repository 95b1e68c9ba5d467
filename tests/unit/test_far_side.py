"""Naming another machine, and the commands that reach it. Nothing here makes a connection."""

import os
import pwd
import shutil
import subprocess

import pytest

from zinstall.model.command import command
from zinstall.model.errors import Absent, BadInput, LoginNeeded, Refused
from zinstall.model.far import PERMISSIONS, is_address, parse_address
from zinstall.probe.far import probe_far
from zinstall.system import ssh
from zinstall.system.host import Host
from zinstall.system.runner import Result, Runner

FAR = parse_address("me@nas.invalid:tank/b").but(login=pwd.getpwuid(os.geteuid()).pw_name)
IDENTITY = "uid=1000(me) gid=1000(me) groups=1000(me),34(backup),513(domain users)\n"
ALL = tuple(PERMISSIONS.split(","))
BOTH = "Local+Descendent permissions"


@pytest.mark.parametrize(
    ("address", "parts"),
    [
        ("me@nas:tank/backups/laptop", ("me", "nas", "tank/backups/laptop")),
        ("nas:tank", ("", "nas", "tank")),
        ("me@example.org@nas:tank/my laptop:2", ("me@example.org", "nas", "tank/my laptop:2")),
        ("me@[2001:db8::1]:tank/b", ("me", "2001:db8::1", "tank/b")),
        ("[fe80::1%eth0]:tank", ("", "fe80::1%eth0", "tank")),
    ],
)
def test_an_address_is_taken_apart_and_reads_back(address, parts):
    far = parse_address(address)
    assert ((far.user, far.host, far.dataset), far.address) == (parts, address)
    assert is_address(address)


@pytest.mark.parametrize(
    ("cause", "addresses"),
    [
        ("USER@HOST:DATASET", ["", "nas", "me@nas/tank"]),
        ("user's name", ["@nas:tank", "-l@nas:tank", "m e@nas:tank", "$USER@nas:tank"]),
        ("host's name", ["-v:tank", "me@-v:tank", "[-v]:tank", ":tank", "[]:tank", "[::1:tank"]),
        ("host's name", ["n as:tank", "nas;true:tank", "$(true):tank", "`true`:tank", "nas\n:t"]),
        ("dataset's name", ["nas:", "nas:/srv/b", "nas:tank/", "nas:tank//b", "nas:tank/../b"]),
        ("dataset's name", ["nas:-r", "nas:tank@now", "nas:tank;true", "nas:t'b", "nas:tank\n"]),
        ("--port", ["nas:22:tank", "ssh://nas/tank"]),
        ("at most 100", ["nas:" + "t" * 101]),
    ],
)
def test_a_bad_address_is_refused_with_its_cause(cause, addresses):
    for address in addresses:
        with pytest.raises(BadInput, match=cause):
            parse_address(address)


def test_the_path_of_a_disk_is_no_address():
    assert not is_address("/dev/disk/by-path/pci-0000:00:1f.2-ata-1")


def allowed(sections, dataset="tank/b"):
    """As `zfs allow` prints one dataset."""
    rows = [f"---- Permissions on {dataset} ".ljust(70, "-")]
    for heading, grants in sections.items():
        rows += [f"{heading}:", *(f"\t{grant}" for grant in grants)]
    return "\n".join(rows) + "\n"


class Scripted(Runner):
    def __init__(self, answer):
        super().__init__()
        self.answer, self.seen = answer, []

    async def _execute(self, command, *_):
        self.seen.append(command.words)
        return self.answer(command.words)


async def lacking(text):
    answers = {"id": IDENTITY, "list": "tank/b\t4096\t-\n", "allow": text, "get": "7\n"}
    runner = Scripted(lambda words: Result(0, answers[words[:2][-1]]))
    return (await probe_far(Host(runner), FAR)).lacking


@pytest.mark.parametrize(
    ("text", "missing"),
    [
        ("", ALL),
        (allowed({BOTH: [f"user me {PERMISSIONS}"]}), ()),
        (allowed({BOTH: [f"group domain users {PERMISSIONS}"]}), ()),
        (allowed({BOTH: [f"everyone {PERMISSIONS}"]}), ()),
        (allowed({BOTH: [f"{who} {PERMISSIONS}" for who in ("user backup", "group x")]}), ALL),
        (allowed({BOTH: [f"user me {','.join(ALL[2:])}", f"group backup {ALL[1]}"]}), ALL[:1]),
        (allowed({"Local permissions": [f"user me {PERMISSIONS}"]}), ALL),
        (allowed({"Create time permissions": [PERMISSIONS]}), ALL),
        (allowed({"Permission sets": [f"@all {PERMISSIONS}"]}), ALL),
        (
            allowed({BOTH: ["group backup @outer"]})
            + allowed({"Permission sets": [f"@all {PERMISSIONS}", "@outer @all,@outer"]}, "tank"),
            (),
        ),
        (allowed({"Descendent permissions": [f"user me {PERMISSIONS}"]}, "tank"), ()),
    ],
    ids=lambda value: f"{len(value)}",
)
async def test_permissions_count_from_groups_sets_and_parents(text, missing):
    assert await lacking(text) == missing


async def test_permissions_only_below_the_dataset_do_not_let_anything_be_created_in_it():
    text = allowed({"Descendent permissions": [f"user me {PERMISSIONS}"]})
    assert "create" in await lacking(text)


def test_each_word_stays_text_in_the_shell_of_the_other_machine(tmp_path):
    words = ["my laptop", "$(echo x)", "`echo x`", "a;b", "it's", '"', "*", "~", "", "a\nb", "\\"]
    wanted = command("printf", r"%s\0", *words)
    line = ssh.relayed(FAR, wanted).argv[-1]
    said = subprocess.check_output(["sh", "-c", line], cwd=tmp_path, text=True)
    assert said.split("\0")[:-1] == words
    assert ssh.relayed(None, wanted) == wanted


@pytest.fixture
def relay(tmp_path):
    """Runs the script with a stand-in for ssh, which hands its last words to a shell."""
    wrapped = ssh.through_relay(Host(root=tmp_path), FAR, command("syncoid"))
    script, stand_in = tmp_path / "usr/local/lib/zinstall/relay/ssh", tmp_path / "stand-in"
    stand_in.write_text(
        'while [ "$1" != -S ]; do shift; done; echo "$2" >&2; shift 3; exec sh -c "$*"\n'
    )
    assert "exec /usr/bin/ssh " in script.read_text()
    script.write_text(script.read_text().replace("/usr/bin/ssh", f"sh {stand_in}"))
    return lambda *words: subprocess.run(
        [*wrapped.argv[:-1], script, *words], capture_output=True, text=True, timeout=20
    )


def test_syncoid_gets_the_shared_connection_in_place_of_its_own(relay):
    result = relay("-S", "/own", ssh.RELAYED, "printf '%s|' 'my laptop'", '"$LC_ALL"; exit 4')
    assert (result.returncode, result.stdout) == (4, "my laptop|C|")
    assert result.stderr.strip() in ssh.relayed(FAR, command("true")).argv


@pytest.mark.parametrize("words", [("exit",), ("echo", "-n"), ("-O", "exit")])
def test_syncoid_neither_opens_nor_closes_a_connection(relay, words):
    result = relay("-M", "-S", "/own", ssh.RELAYED, *words)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_the_relay_serves_no_other_host(relay):
    result = relay("other.invalid", "printf reached")
    assert result.returncode
    assert not result.stdout


CHANGED = """\
@    WARNING: REMOTE HOST IDENTIFICATION HAS CHANGED!     @\r
  remove with:\r
  ssh-keygen -f '/root/.ssh/known_hosts' -R '[nas.invalid]:2222'\r
Host key for [nas.invalid]:2222 has changed and you have requested strict checking.\r
Host key verification failed.\r
"""


@pytest.mark.parametrize(
    ("complaint", "kind", "words"),
    [
        (CHANGED, Refused, "`ssh-keygen -f '/root/.ssh/known_hosts' -R '[nas.invalid]:2222'`"),
        (CHANGED.splitlines()[0], Refused, "`ssh-keygen -R nas.invalid`"),
        ("No ED25519 host key is known for nas.invalid and you have", LoginNeeded, "fingerprint"),
        ("me@nas.invalid: Permission denied (publickey,password).", LoginNeeded, "--identity"),
        ("ssh: Could not resolve hostname nas.invalid: Name or", Absent, "Could not resolve"),
        ("ssh: connect to host nas.invalid port 22: No route to host", Absent, "No route"),
        ("Bad owner or permissions on /root/.ssh/config", Refused, "Bad owner"),
    ],
)
def test_a_failed_connection_is_explained(complaint, kind, words):
    error = ssh.why_not_connected(FAR, complaint)
    assert type(error) is kind
    assert words in str(error)


@pytest.mark.skipif(not shutil.which("ssh"), reason="needs ssh")
@pytest.mark.parametrize("lax", ["no", "accept-new"])
@pytest.mark.parametrize(
    ("opening", "checking", "batch"),
    [(ssh.connect, "true", "yes"), (ssh.connect_by_hand, "ask", "no")],
)
async def test_no_configuration_turns_the_check_of_host_keys_off(
    tmp_path, monkeypatch, lax, opening, checking, batch
):
    runner = Scripted(lambda words: Result(int("check" in words)))

    async def hand_over(command):
        return (await runner.run(command)).status

    monkeypatch.setattr(ssh, "hand_over_terminal", hand_over)
    await opening(Host(runner, tmp_path), FAR)
    (tmp_path / "config").write_text(
        f"StrictHostKeyChecking {lax}\nNoHostAuthenticationForLocalhost yes\nForwardAgent yes\n"
        "Port 2222\n"
    )
    words = runner.seen[-1][runner.seen[-1].index("ssh") + 1 :]
    shown = subprocess.check_output(["ssh", "-G", "-F", tmp_path / "config", *words], text=True)
    assert {*shown.splitlines()} >= {
        *(f"stricthostkeychecking {checking}", f"batchmode {batch}", "forwardagent no"),
        *("nohostauthenticationforlocalhost no", "port 2222", "user me", "hostname nas.invalid"),
    }
