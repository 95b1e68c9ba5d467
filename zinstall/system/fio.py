"""One test by fio, and its figures."""

import json
from pathlib import Path

from zinstall.model.command import Command, command
from zinstall.model.errors import Failure
from zinstall.model.speed import Figure, Workload


def fio_command(folder: Path, workload: Workload, fsync: bool, size: int, seconds: int) -> Command:
    # fio would split its own --directory at a colon.
    return command(
        *("env", f"--chdir={folder}", "fio", "--name=scratch", "--output-format=json"),
        *("--rw=randrw", "--ioengine=psync", f"--bs={workload.block}", f"--fsync={int(fsync)}"),
        *(f"--numjobs={workload.jobs}", f"--size={size // workload.jobs}", "--group_reporting"),
        *(f"--runtime={seconds}", "--time_based", "--end_fsync=1"),
        # Real blocks of random data, so that neither holes nor compression stand in for the disk.
        *("--fallocate=none", "--refill_buffers"),
    )


def read_figure(output: str, workload: Workload, fsync: bool) -> Figure:
    try:
        # Its notes come before the JSON.
        (job,) = json.JSONDecoder().raw_decode(output[output.index("{\n") :])[0]["jobs"]
        read, write = job["read"], job["write"]
        # fio times the reads without the last flush. Both kinds ran together, until that ended.
        seconds = max(read["runtime"], write["runtime"]) / 1000
        return Figure(
            block=workload.block,
            jobs=workload.jobs,
            fsync=fsync,
            read=read["io_bytes"] / seconds,
            write=write["io_bytes"] / seconds,
            read_iops=read["total_ios"] / seconds,
            write_iops=write["total_ios"] / seconds,
        )
    except (ValueError, KeyError, TypeError, ZeroDivisionError) as error:
        raise Failure(f"fio's report cannot be read: {error!r}") from None
