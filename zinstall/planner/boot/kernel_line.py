"""Which of the old kernel arguments go, and the lines of shell that take them out."""

import re
from collections.abc import Iterator, Sequence

from zinstall.model.finding import Finding, blocker
from zinstall.model.job import Job
from zinstall.model.kernel_line import ABOUT_THE_ROOT, device_named, key_of
from zinstall.model.origin import Origin
from zinstall.model.text import some_of
from zinstall.planner.boot.tables import swap_source

_OPENING = ("luks.uuid", "luks.name")
_SWITCHES = ("luks", "luks.crypttab")
_OFF = ("0", "no", "n", "false", "f", "off")
_ADVICE = (
    "Name such volumes in /etc/crypttab instead, take that out of /etc/default/grub, and run "
    "`update-grub`."
)


def stale_arguments(arguments: Sequence[str], origin: Origin) -> list[str]:
    def names_what_stays(argument: str) -> bool:
        name = device_named(argument)
        if name and key_of(argument).endswith(".uuid"):
            # dracut takes the beginning of a UUID for the whole.
            return any(staying.startswith(name) for staying in origin.staying_names)
        return name in origin.staying_names

    opens_any = any(key_of(word) in _OPENING and names_what_stays(word) for word in arguments)

    def stays(argument: str) -> bool:
        key = key_of(argument)
        if key in ("luks.key", "luks.options") and device_named(argument) is None:
            return opens_any  # for all the volumes that the line opens
        return key in _SWITCHES or (key not in ABOUT_THE_ROOT and names_what_stays(argument))

    return [argument for argument in arguments if not stays(argument)]


def removal_lines(stale: Sequence[str]) -> list[str]:
    """Those about the root always go, since the settings may take them from another file."""
    patterns = [
        *(_pattern(f"{key}=$") for key in ABOUT_THE_ROOT),
        *(_pattern(argument) for argument in stale if key_of(argument) not in ABOUT_THE_ROOT),
    ]
    script = rf":a; s#(^|[[:space:]])({'|'.join(patterns)})([[:space:]]|$)#\3#; ta"
    return [
        f"""{name}=$(printf '%s' "${name}" | sed -E '{script}')"""
        for name in ("GRUB_CMDLINE_LINUX", "GRUB_CMDLINE_LINUX_DEFAULT")
    ]


def _pattern(argument: str) -> str:
    """From the first character that the shell may change, anything matches."""
    plain = re.split(r"[^\w/:.,=@+-]", argument, maxsplit=1, flags=re.ASCII)[0]
    return re.sub(r"[.+]", r"[\g<0>]", plain) + "[^[:space:]]*" * (plain != argument)


def kernel_line_findings(
    arguments: Sequence[str], job: Job, unlisted_luks: set[str]
) -> Iterator[Finding]:
    stale = stale_arguments(arguments, job.origin)
    staying = [argument for argument in arguments if argument not in stale]
    opening = [argument for argument in staying if key_of(argument) in _OPENING]
    if waiting := [argument for argument in opening if device_named(argument) in unlisted_luks]:
        yield blocker(
            "kernel-line",
            f"Only the kernel argument {some_of(waiting)} opens a volume that stays on the old "
            "disk, so the new system would not start without that disk.",
            _ADVICE,
        )
    # Once the line names one volume, systemd opens no other from crypttab.
    off = (a for a in staying if key_of(a) in _SWITCHES and a.partition("=")[2].lower() in _OFF)
    in_initramfs = job.layout.luks and job.layout.initramfs == "dracut"
    afterwards = job.layout.encrypted and swap_source(job.layout) is not None
    if hindering := [
        argument
        for argument in (*opening, *off)
        if in_initramfs or (afterwards and not argument.startswith("rd."))
    ]:
        yield blocker(
            "kernel-line",
            f"With the kernel argument {some_of(hindering)}, systemd would not open the new "
            "system's encrypted volumes.",
            _ADVICE,
        )
