import shlex
from dataclasses import dataclass

from zinstall.model.plain import Plain
from zinstall.model.text import printable


@dataclass(frozen=True, kw_only=True)
class Command(Plain):
    argv: tuple[str, ...]
    root: str | None = None
    """The folder to chroot into first."""
    wants_passphrase: bool = False

    @property
    def words(self) -> tuple[str, ...]:
        return ("chroot", self.root, *self.argv) if self.root else self.argv

    def __str__(self) -> str:
        return printable(shlex.join(self.words))


def command(*argv: object, root: str | None = None) -> Command:
    return Command(argv=tuple(str(word) for word in argv), root=root)
