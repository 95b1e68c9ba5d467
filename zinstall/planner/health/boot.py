"""Whether the next boot will work, and the commands that mend the running system."""

from collections.abc import Iterator

from zinstall.model.finding import Finding, note, warning
from zinstall.model.health import HealthReport
from zinstall.model.recovery import Fault
from zinstall.planner.boot.guards import mend_command


def boot_findings(report: HealthReport) -> Iterator[Finding]:
    if report.boot_trouble:
        message = "It is not known whether the next boot will work."
        yield warning("boot-unknown", message, report.boot_trouble)
    if report.boot_faults is None:
        return
    started, kernels = report.started_kernel, report.kernels
    in_the_way = [fault for fault in report.boot_faults if fault.kernel in ("", started)]
    for fault in in_the_way:
        yield warning("boot", f"The next boot may fail. {fault.message}", _advice(report, fault))
    for kernel in (kernel for kernel in kernels if kernel != started):
        if not (faults := [fault for fault in report.boot_faults if fault.kernel == kernel]):
            continue
        message, advice = " ".join(f.message for f in faults), _advice(report, faults[0])
        if kernels.index(kernel) > kernels.index(started):
            yield warning("kernel-held", f"{message} GRUB starts {started} instead.", advice)
        else:
            advice = (
                f"That kernel is an older one. `apt-get purge linux-image-{kernel}` removes it."
            )
            yield note("old-kernel", message, advice)
    if not in_the_way:
        yield note("boot-audited", "The boot loader, the kernel and the initramfs pass the audit.")
    yield from report.upgrade_findings


def _advice(report: HealthReport, fault: Fault) -> str:
    if not fault.repairable:
        return fault.remedy
    if fault.kernel:
        is_unguarded = any(finding.code == "unguarded" for finding in report.upgrade_findings)
        first = "`zinstall guard` and then " * is_unguarded
        return f"{first}`{mend_command(fault.kernel)}` mends that."
    if fault.remedy.startswith("Format"):
        return f"{fault.remedy} From a rescue system, `zinstall recover repair` does that."
    return "`zinstall guard` mends that."
