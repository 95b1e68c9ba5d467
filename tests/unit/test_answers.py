import pytest

from tests.support.machines import answers_for
from zinstall.cli.console.passphrases import obtain_passphrase
from zinstall.control.documents import MAX_ANSWERS_BYTES, load_answers, save_answers
from zinstall.model.errors import BadInput

MINIMAL = 'version = 1\n[target]\ndisks = ["/dev/sdb"]\n'


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "answers.toml").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return load_answers(str(tmp_path / "answers.toml"))

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them_read_like_clean_ones(load, encoding, line_end):
    text = MINIMAL + '[source]\nexclude = ["/home/caf\u00e9//x/"]'
    assert load(text.replace("\n", line_end).encode(encoding)) == answers_for(
        source={"exclude": ["/home/caf\u00e9/x"]}
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "is empty: version is required"),
        ("[target]", "version is required"),
        (f"```toml\n{MINIMAL}```\n", "That line is a code fence"),
        (MINIMAL.replace("1", '"1"'), "version must be the number 1, without quotes"),
        ("version = 1", "target.disks is required"),
        ("version = 2\nnovel = true", "for a newer zinstall"),
        ("version = true\n[target]\ndisks = []", "version must be the number 1"),
        (MINIMAL + "topology = single", "line 4"),
        (MINIMAL + 'x = ["', "line 4"),
        (MINIMAL + "topology = \u201csingle\u201d", "typographic quotes"),
        (MINIMAL.encode() + b"# caf\xe9", "line 4: this is not UTF-8"),
        (MINIMAL.replace("disks", "disk"), "unknown key target.disk; the nearest is target.disks"),
        (MINIMAL + "ashift = 12", "unknown key target.ashift; the nearest is pool.ashift"),
        (MINIMAL + "[pol]\nname = 'x'", "the nearest is pool"),
        (MINIMAL.replace('["/dev/sdb"]', '"/dev/sdb"'), "target.disks must be a list"),
        (MINIMAL.replace("/dev/", ""), r"target.disks\[0\]: a path must be absolute"),
        (MINIMAL + "[source]\nexclude = ['/a/../b']", r"source.exclude\[0\]"),
        (MINIMAL + "[pool]\nashift = 17", "pool.ashift must be"),
        (MINIMAL + "[pool]\nashift = 12.0", "pool.ashift must be"),
        (
            MINIMAL + "[pool]\nencryption = 'yes'",
            "pool.encryption must be 'none', 'native' or 'luks'",
        ),
        (MINIMAL + "[pool]\ncompression = 'zstd -x'", "pool.compression must be"),
        (MINIMAL + "[pool]\nname = 'bpool'", "must differ"),
        (MINIMAL + "[prerequisites]\ninstall = 'no'", "true or false"),
        pytest.param("x = " + "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("#" * (MAX_ANSWERS_BYTES + 1), "over the limit of 1.0 MiB", id="huge"),
    ],
)
def test_a_malformed_file_names_the_line_or_key(load, content, message):
    with pytest.raises(BadInput, match=message):
        load(content)


@pytest.mark.parametrize(
    "name",
    [
        "",
        "1st",
        "-f",
        "a b",
        "a/b",
        "a@b",
        "log",
        "mirror",
        "raidz1x",
        "spare",
        "p\u00f6\u00f6l",
        "a\\n",
        "x" * 65,
    ],
)
def test_illegal_pool_names(load, name):
    with pytest.raises(BadInput, match=r"pool\.name"):
        load(f'{MINIMAL}[pool]\nname = "{name}"')


@pytest.mark.parametrize(
    "line", ['passphrase = "tangerine"', 'encryption = "tangerine"', "passphrase = tangerine"]
)
def test_a_misplaced_passphrase_is_not_echoed(load, line):
    with pytest.raises(BadInput) as error:
        load(f"{MINIMAL}[pool]\n{line}")
    assert "tangerine" not in str(error.value)


def test_saved_answers_read_back(tmp_path):
    answers = answers_for(
        source={"exclude": ['/a "b"\\\n'], "mounts": {"/my.data": "copy"}}, pool={"ashift": 13}
    )
    save_answers(answers, str(tmp_path / "saved"))
    assert load_answers(str(tmp_path / "saved")) == answers


@pytest.mark.parametrize("content", [b" two words ", b"\xef\xbb\xbf two words \r\nsecond line\n"])
def test_a_passphrase_is_the_files_first_line(tmp_path, content):
    (tmp_path / "key").write_bytes(content)
    assert obtain_passphrase(str(tmp_path / "key"), is_new=True).get_secret_value() == " two words "


def test_a_passphrase_file_that_would_reach_the_boot_pool_is_refused(tmp_path):
    (tmp_path / "link").symlink_to("/boot/passphrase")
    for path in ("/boot/passphrase", str(tmp_path / "link")):
        with pytest.raises(BadInput, match="in the clear"):
            obtain_passphrase(path, is_new=True)
