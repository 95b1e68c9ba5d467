"""The manual is current, hangs together, and has examples that zinstall accepts."""

import re
import shlex
import tomllib

import click
import pytest

from release import reference
from release.reference import ROOT
from zinstall.model.answers import Answers

INDEX = ROOT / "docs/README.md"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return BLOCK.sub("", page.read_text())


def blocks(page, *kinds):
    return [text for kind, text in BLOCK.findall(page.read_text()) if kind in kinds]


def links(page):
    """Each relative link, with the file and the anchor that it leads to."""
    for link in re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        if not re.match(r"[a-z]+:", link):
            path, _, anchor = link.partition("#")
            yield link, (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", reference.PAGES)
def test_the_generated_text_is_current(page):
    assert (ROOT / page).read_text() == reference.renewed(page), "run `make docs`"


@each_page
def test_every_link_leads_somewhere(page):
    broken = [
        link
        for link, file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    assert set(PAGES) - {file for _, file, _ in links(INDEX)} == {INDEX, ROOT / "README.md"}


@each_page
def test_the_example_commands_parse(page):
    known = dict(reference.commands())
    lines = re.findall(r"(?m)^ *(?:# )?zinstall [^>\n]*", "".join(blocks(page, "sh", "console")))
    for line in lines:
        words = shlex.split(line.strip().removeprefix("# "), comments=True)[1:]
        length = next(n for n in (2, 1, 0) if " ".join(words[:n]) in known)
        assert length or words[0].startswith("-"), line
        command = known[" ".join(words[:length])]
        try:
            command.make_context("zinstall", words[length:])  # This runs nothing.
        except click.UsageError as error:
            pytest.fail(f"{line}: {error.format_message()}")


@each_page
def test_the_example_answers_are_valid(page):
    least = {"version": 1, "target": {"disks": ["/dev/vdb"]}}
    for text in blocks(page, "toml"):
        Answers.model_validate(least | tomllib.loads(text))
