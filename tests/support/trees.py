"""Random file trees, changes to them, and a description that shares no code with zinstall."""

import os
import shutil
import stat
import struct
from pathlib import Path

NAMES = [
    b"a",
    b"b",
    b"proc",
    b"line\nbreak",
    b"*",
    b"[x]?",
    b"back\\slash",
    b"\xff\xfe",
    b"-rf",
    b" ",
    b"caf\xc3\xa9",
    b"n" * 255,
    b"#comment",
    b";comment",
]
IS_ROOT = os.geteuid() == 0
MIB = 1024**2


def acl(user):
    entries = [(1, 7, -1), (2, 4, user), (4, 4, -1), (0x10, 4, -1), (0x20, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def capability(bit):
    return struct.pack("<IIIII", 0x02000001, 1 << bit, 0, 0, 0)


def supports_attributes(folder):
    try:
        os.setxattr(folder, "user.trial", b"")
        os.removexattr(folder, "user.trial")
    except OSError:
        return False
    return True


def paths_in(root):
    return sorted(
        Path(folder, name) for folder, folders, files in os.walk(root) for name in folders + files
    )


def of_kind(root, test):
    return [path for path in paths_in(root) if test(path.lstat().st_mode)]


def free_path(rng, root):
    path = rng.choice([root, *of_kind(root, stat.S_ISDIR)]) / os.fsdecode(rng.choice(NAMES))
    while os.path.lexists(path):
        path = path.with_name(str(rng.random()))
    return path


def grow(rng, root, count):
    root.mkdir(exist_ok=True)
    for kind in [
        "folder",
        "file",
        "file",
        *rng.choices(["folder", "file", "file", "link", "hard", "sparse", "special"], k=count),
    ]:
        path = free_path(rng, root)
        if kind == "folder":
            path.mkdir()
        elif kind == "link":
            path.symlink_to(rng.choice(["/etc/passwd", "nowhere", "..", "\udcff"]))
        elif kind == "hard":
            os.link(rng.choice(of_kind(root, stat.S_ISREG)), path)
        elif kind == "special":
            mode = rng.choice(
                [stat.S_IFIFO, stat.S_IFSOCK, *([stat.S_IFCHR, stat.S_IFBLK] if IS_ROOT else [])]
            )
            os.mknod(path, mode | 0o600, os.makedev(240, rng.randrange(9)))
        else:
            with path.open("wb") as file:
                file.seek(2 * MIB if kind == "sparse" else 0)
                file.write(rng.randbytes(rng.randrange(1, 3000)))
        decorate(rng, path)


def decorate(rng, path):
    if IS_ROOT and rng.random() < 0.4:
        os.lchown(path, rng.choice([0, 1000, 70000]), rng.choice([0, 4321]))
    if not path.is_symlink() and (path.is_file() or path.is_dir()):
        path.chmod(rng.choice([0o755, 0o700, 0o4755, 0o1777]))
        if supports_attributes(path) and rng.random() < 0.4:
            os.setxattr(path, rng.choice(["user.note", "user.rsync.%stat"]), rng.randbytes(40))
        if path.is_file() and rng.random() < 0.3:
            os.setxattr(path, "system.posix_acl_access", acl(rng.randrange(5000)))
        if path.is_dir() and rng.random() < 0.3:
            os.setxattr(path, "system.posix_acl_default", acl(rng.randrange(5000)))
        if IS_ROOT and path.is_file() and rng.random() < 0.2:
            os.setxattr(path, "security.capability", capability(13))
    os.utime(path, ns=(0, rng.randrange(2 * 10**18)), follow_symlinks=False)


def rewrite_invisibly(path):
    before = path.stat()
    with path.open("r+b") as file:
        last = os.pread(file.fileno(), 1, before.st_size - 1)
        os.pwrite(file.fileno(), bytes([last[0] ^ 1]), before.st_size - 1)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def separate(path):
    """Break a hard link, leaving everything else as it was."""
    copy = path.with_name("copy")
    shutil.copy2(path, copy)
    os.chown(copy, path.stat().st_uid, path.stat().st_gid)
    shutil.copystat(path, copy)
    copy.replace(path)


def change(rng, root):
    """One of the things that happen between two passes."""
    file, folder = rng.choice(of_kind(root, stat.S_ISREG)), rng.choice(of_kind(root, stat.S_ISDIR))
    match rng.randrange(9):
        case 0:
            file.rename(free_path(rng, root))
        case 1:
            file.unlink()
            file.mkdir()
        case 2:
            shutil.rmtree(folder)
            folder.write_text("was a folder")
        case 3:
            rewrite_invisibly(file)
        case 4:
            separate(file)
        case 5:
            decorate(rng, file)
        case 6:
            folder.rename(root / f"moved-{rng.random()}")
        case 7 | 8:
            swap_with_stand_in(rng, root)
    grow(rng, root, 1)


def swap_with_stand_in(rng, root):
    """As a deployment and its rollback do. What lies inside keeps its ctime."""
    place, aside = root / "swapped", root.with_name("aside")
    if not place.is_dir() or place.is_symlink() or not aside.exists():
        if not os.path.lexists(place):
            rng.choice(of_kind(root, stat.S_ISDIR)).rename(place)
        aside.mkdir(exist_ok=True)
        return
    place.rename(aside.with_name("between"))
    aside.rename(place)
    aside.with_name("between").rename(aside)


def describe(root):
    first_names, found = {}, {}
    for path in [root, *paths_in(root)]:
        s, name = path.lstat(), str(path.relative_to(root))
        attributes = {
            key: os.getxattr(path, key, follow_symlinks=False)
            for key in os.listxattr(path, follow_symlinks=False)
        }
        content = (
            path.read_bytes()
            if stat.S_ISREG(s.st_mode)
            else os.readlink(path)
            if path.is_symlink()
            else s.st_rdev
        )
        found[name] = (
            s.st_mode,
            s.st_uid,
            s.st_gid,
            s.st_mtime_ns,
            attributes,
            hash(content),
            first_names.setdefault(s.st_ino, name),
        )
    return found
