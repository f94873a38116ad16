"""How many processor cores this process should use."""

import os
from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController

from detexplain.core.errors import check_count

THREADS_VARIABLE = "DETEXPLAIN_THREADS"


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """Idle BLAS threads spin and take cores from the model. One also sums in a fixed order."""
    return _thread_pools().limit(limits=1, user_api="blas")


def usable_cores() -> int:
    if setting := os.environ.get(THREADS_VARIABLE):
        return check_count(THREADS_VARIABLE, int(setting) if setting.isdecimal() else setting, 1)
    # loky also honours affinity and container quotas, which os.cpu_count() ignores.
    from loky import cpu_count

    return cpu_count()
