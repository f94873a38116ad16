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
    """Return a context manager that limits BLAS to one thread.

    Idle BLAS threads spin and take cores from the model. A single thread also sums in a fixed
    order, which keeps results reproducible.
    """
    return _thread_pools().limit(limits=1, user_api="blas")


def usable_cores() -> int:
    """Return the number of cores to use: DETEXPLAIN_THREADS if it is set, or all available."""
    if setting := os.environ.get(THREADS_VARIABLE):
        return check_count(THREADS_VARIABLE, int(setting) if setting.isdecimal() else setting, 1)
    # loky also honours affinity and container quotas, which os.cpu_count() ignores.
    from loky import cpu_count

    return cpu_count()
