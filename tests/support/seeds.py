"""How many cases a seeded test tries."""

import os


def seeds(usual):
    return range(int(os.environ.get("ZINSTALL_SEEDS", usual)))
