"""Free text for other people: other programs' output, and messages that quote it or name files."""

import errno
import functools
import os
import re
from collections.abc import Iterable, Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

from zinstall.model.harmless import HIDDEN

_PUNCTUATION = "\"'`()[]{}<>,.:;!?"
_SMALL_NUMBER = re.compile(r"\d{1,3}(?:\.\d\d?|(?:,\d{3})+)?%?")
# What apt, dpkg, dkms, GRUB and the initramfs tools say, beside zinstall's own words.
_OF_THE_TOOLS = """
    e w err ign hit unable resolving fetched unmet dependencies depends conflicts candidate locate
    unauthorized forbidden signatures expired preparing unpacking selecting previously unselected
    processing triggers subprocess returned encountered generating installation reported embedding
    blocklists canonical firmware possible compilation consult fatal segmentation syntax unexpected
"""


def _sources(folder: Traversable) -> Iterator[str]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _sources(entry)
        elif entry.name.endswith(".py"):
            yield entry.read_text("utf-8")


@functools.cache
def _public_words() -> frozenset[str]:
    """zinstall's own text is public, so none of it can give anything away."""
    own = (text for package in ("zinstall", "steps") for text in _sources(files(package)))
    text = " ".join((*own, *map(os.strerror, errno.errorcode), _OF_THE_TOOLS))
    words = {*re.findall(r"[A-Za-z]+", text), *re.findall(r"[\w/=+@-]+(?:[.'][\w/=+-]+)*", text)}
    words = {word for word in words if not word.isdigit()}
    return frozenset({*words, *map(str.lower, words), *map(str.capitalize, words)})


def strings_in(document: Any) -> Iterator[str]:
    if isinstance(document, str):
        yield document
    elif isinstance(document, dict):
        yield from strings_in([*document, *document.values()])
    elif isinstance(document, list | tuple):
        for part in document:
            yield from strings_in(part)


class KnownWords:
    """Lets a word pass only whole, so that none of `user:password@host` or of a path does."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._known = _public_words() | {
            word.strip(_PUNCTUATION) for name in names for word in name.split()
        }

    def in_text(self, text: str) -> str:
        return re.sub(r"\S+", lambda word: self._word(word[0]), text)

    def in_document(self, document: Any) -> Any:
        if isinstance(document, dict):
            return {self.in_text(key): self.in_document(part) for key, part in document.items()}
        if isinstance(document, list | tuple):
            return [self.in_document(part) for part in document]
        return self.in_text(document) if isinstance(document, str) else document

    def _word(self, word: str) -> str:
        core = word.strip(_PUNCTUATION)
        return word if not core or core in self._known or _SMALL_NUMBER.fullmatch(core) else HIDDEN
