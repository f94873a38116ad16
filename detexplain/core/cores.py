"""How many processor cores this process should use."""

import os

from detexplain.core.errors import check_count

VARIABLE = "DETEXPLAIN_THREADS"


def usable_cores() -> int:
    if setting := os.environ.get(VARIABLE):
        return check_count(VARIABLE, int(setting) if setting.isdecimal() else setting, 1)
    # loky also honours affinity and container quotas, which os.cpu_count() ignores.
    from loky import cpu_count

    return cpu_count()
