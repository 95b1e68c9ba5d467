"""contrib goes into the owner's entries for Debian's archive, as the real apt numbers them."""

import http.server
import threading

import pytest

from tests.support.fakes.archive import Archive, package, zfs
from zinstall.system.apt import Apt
from zinstall.system.apt_sources import has_contrib, with_contrib
from zinstall.system.host import Host
from zinstall.system.tree import Tree

LINE = "deb [arch=amd64 trusted=yes] URL "
STANZA = "Types: deb deb-src\nURIs: URL\nTrusted: yes\nSuites: "
# "+" marks where contrib belongs.
CASES = {
    "plain": {"sources.list": f"# main\n\n{LINE}trixie main+ # main\n{LINE}trixie-security main+"},
    "tabs and CRLF": {"sources.list": f"#{LINE}trixie main\r\n{LINE}trixie\tmain+\tnon-free\r\n"},
    "a vendor has contrib": {
        "sources.list": f"{LINE}trixie main+\n",
        "sources.list.d/v.list": f"{LINE}vendor main contrib\n",
    },
    "a vendor lacks it": {
        "sources.list": f"{LINE}trixie main+\n",
        "sources.list.d/v.list": f"{LINE}vendor main\n",
    },
    "only security has it": {
        "sources.list": f"{LINE}trixie main+\n{LINE}trixie-security main contrib\n"
    },
    "an empty contrib": {"sources.list": f"{LINE}trixie main+\n{LINE}trixie-updates main+\n"},
    "on a line of its own": {"sources.list": f"{LINE}trixie main\n{LINE}trixie contrib\n"},
    "deb822": {
        "sources.list.d/d.sources": f"# c\n\n{STANZA}vendor\nComponents: main\n\n\n# c\n\n"
        f"{STANZA}trixie\nComponents: main\nEnabled: no\n\n"
        f"{STANZA}trixie trixie-security\n# Components: main\ncomponents: non-free\n main+\n"
    },
    "deb822 with CRLF": {
        "sources.list.d/d.sources": f"{STANZA}vendor\nComponents: main\n\n"
        f"{STANZA}trixie\nComponents:main+\n".replace("\n", "\r\n")
    },
}


@pytest.mark.parametrize("files", CASES.values(), ids=CASES)
async def test_contrib_is_added_to_debians_entries_alone(computer, files):
    archive, apt, tree = Archive(computer), Apt(computer.host), Tree(computer.root)
    for suite in ("trixie", "trixie-security", "vendor"):
        archive.publish(suite, [package("hello", "1"), *zfs("2.3.9-1", "7.2")])
    archive.publish("trixie-updates", [package("hello", "2")])
    texts = {f"/etc/apt/{name}": text for name, text in ({"sources.list": ""} | files).items()}

    def filled(text, addition):
        return text.replace("+", addition).replace("URL", archive.url)

    for path, text in texts.items():
        tree.write(path, filled(text, ""))
    await apt.update()
    expected = {path: filled(text, " contrib") for path, text in texts.items() if "+" in text}
    assert has_contrib(await apt.sources()) == (not expected)
    assert with_contrib(tree, await apt.sources()) == expected
    for path, text in expected.items():
        tree.write(path, text)
    await apt.update()
    assert has_contrib(await apt.sources())


async def test_apt_gets_the_proxy_that_the_user_has_set(computer, monkeypatch):
    asked = []

    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    Archive(computer).write(
        {"etc/apt/sources.list": "deb http://mirror.invalid/debian trixie main"}
    )
    monkeypatch.undo()  # the real runner
    with http.server.HTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.server_port}")
        trouble = await Apt(
            Host(), environment=(f"APT_CONFIG={computer.folder}/apt.conf",)
        ).update()
        server.shutdown()
    assert "http://mirror.invalid/debian/dists/trixie/InRelease" in asked
    assert "Release file" in trouble
