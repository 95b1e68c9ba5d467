"""Lines of fstab and crypttab, read one at a time so that an edit can leave the rest alone."""

import re

from zinstall.model.base import Frozen
from zinstall.model.paths import tidy, unescape


class FstabEntry(Frozen):
    source: str
    target: str
    filesystem: str
    options: tuple[str, ...] = ()

    @property
    def line(self) -> str:
        return _line(_escape(self.source), _escape(self.target), self.filesystem, self.options)


class CrypttabEntry(Frozen):
    name: str
    source: str
    key: str = "none"
    options: tuple[str, ...] = ()

    @property
    def line(self) -> str:
        return _line(self.name, _escape(self.source), _escape(self.key), self.options)

    @property
    def key_path(self) -> str | None:
        """A file that holds the key, or what a script makes the key from."""
        return self.key if self.key.startswith("/") and not self.key.startswith("/dev/") else None

    @property
    def key_file(self) -> str | None:
        has_script = any(option.startswith("keyscript=") for option in self.options)
        return None if has_script else self.key_path


def _line(first: str, second: str, third: str, options: tuple[str, ...]) -> str:
    return " ".join(filter(None, (first, second, third, ",".join(options))))


def _escape(field: str) -> str:
    return re.sub(r"[ \t\r\n\\]", lambda match: f"\\{ord(match[0]):03o}", field)


def fields_of(line: str) -> list[str]:
    """Unlike `str.split`, this leaves a name with U+00A0 or U+3000 whole, as mount does."""
    fields = re.findall(r"[^ \t\r\n]+", line.lstrip("\ufeff"))
    return [] if not fields or fields[0].startswith("#") else fields


def fstab_entry(line: str) -> FstabEntry | None:
    """None for a comment, a blank line, or a line that mount would ignore as malformed."""
    fields = fields_of(line)
    if len(fields) < 3 or not all(re.fullmatch(r"-?[0-9]+", number) for number in fields[4:6]):
        return None
    target = unescape(fields[1])
    return FstabEntry(
        source=unescape(fields[0]),
        target=tidy(target) if target.startswith("/") else target,
        filesystem=fields[2],
        options=tuple(fields[3].split(",")) if len(fields) > 3 else (),
    )


def unit_entry(unit: str) -> FstabEntry:
    """What a .mount or .swap unit says, as fstab would."""
    settings = re.findall(r"(?am)^\s*(\w+)\s*=(.*)", unit)
    values = {key: value.strip(" \t\r") for key, value in settings}
    return FstabEntry(
        source=values.get("What", ""),
        target=tidy(values["Where"]) if "Where" in values else "none",
        filesystem=values.get("Type", "auto") if "Where" in values else "swap",
        options=tuple(filter(None, values.get("Options", "").split(","))),
    )


def crypttab_entry(line: str) -> CrypttabEntry | None:
    fields = fields_of(line)
    if len(fields) < 2:
        return None
    return CrypttabEntry(
        name=fields[0],
        source=unescape(fields[1]),
        key=unescape(fields[2]) if len(fields) > 2 else "none",
        options=tuple(fields[3].split(",")) if len(fields) > 3 else (),
    )


def fstab_entries(text: str) -> tuple[FstabEntry, ...]:
    return tuple(filter(None, map(fstab_entry, text.split("\n"))))


def crypttab_entries(text: str) -> tuple[CrypttabEntry, ...]:
    return tuple(filter(None, map(crypttab_entry, text.split("\n"))))


def plain_uuid(uuid: str) -> str:
    """mdadm and blkid punctuate one array's UUID differently."""
    return re.sub("[-:]", "", uuid).lower()


def array_lines(text: str) -> list[str]:
    """mdadm.conf's lines, each with the indented ones that continue it."""
    return re.split(r"\n(?![ \t]+[^ \t\r\n#])", text)


def array_entry(line: str) -> tuple[str, str] | None:
    """The device and UUID on an ARRAY line of mdadm.conf."""
    match = re.match(r"(?ai)ARRAY\s+(?:(\S+)\s(?:.*\s)?)??\s*UUID=[\"']?([0-9a-f:-]+)", line)
    return (match[1] or "", plain_uuid(match[2])) if match else None
