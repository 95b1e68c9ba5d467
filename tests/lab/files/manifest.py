#!/usr/bin/env python3
"""Prints one line for every file under the given folders. It shares no code with zinstall."""

import fcntl
import os
import stat
import sys
import zlib


def describe(path, first_names):
    found = os.lstat(path)
    facts = [oct(found.st_mode), found.st_uid, found.st_gid, found.st_mtime_ns, found.st_rdev]
    names = sorted(os.listxattr(path, follow_symlinks=False))
    facts.append([(name, os.getxattr(path, name, follow_symlinks=False).hex()) for name in names])
    if stat.S_ISLNK(found.st_mode):
        facts.append(os.readlink(path))
    if stat.S_ISREG(found.st_mode):
        checksum = 0
        with open(path, "rb") as file:
            flags = fcntl.ioctl(file, 0x80086601, bytes(8))[0] & 0x30
            while chunk := file.read(1 << 20):
                checksum = zlib.crc32(chunk, checksum)
        is_sparse = path.endswith(b"/sparse") and found.st_blocks * 512 < found.st_size / 100
        first_name = first_names.setdefault((found.st_dev, found.st_ino), path)
        facts += [found.st_size, checksum, flags, is_sparse, first_name]
    return f"{path!r}\t{facts!r}"


def main():
    first_names = {}
    for top in map(os.fsencode, sys.argv[1:]):
        for folder, folders, files in os.walk(top):
            folders.sort()
            for name in sorted(folders + files):
                print(describe(os.path.join(folder, name), first_names))


main()
