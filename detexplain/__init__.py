"""Explain and audit an object detector from its outputs alone, and repair its training data."""

import importlib
from typing import TYPE_CHECKING, Any

from detexplain.system import telemetry as _telemetry

__version__ = "0.4.0"

_telemetry.opt_out()  # sets environment variables, so it must precede the libraries' imports

if TYPE_CHECKING:
    from detexplain.adapters.load import load_model as load_model
    from detexplain.core.detections import Detections as Detections
    from detexplain.core.detections import Target as Target
    from detexplain.core.errors import InputError as InputError
    from detexplain.core.errors import Notice as Notice
    from detexplain.explanation.explanation import Explanation as Explanation
    from detexplain.explanation.explanation import load_explanation as load_explanation
    from detexplain.jobs import audit as audit
    from detexplain.jobs import compare as compare
    from detexplain.jobs import diagnose as diagnose
    from detexplain.jobs import field as field
    from detexplain.jobs import load_run as load_run
    from detexplain.jobs import repair as repair
    from detexplain.jobs import sweep as sweep
    from detexplain.jobs import view as view
    from detexplain.methods.explain import explain as explain
    from detexplain.metrics.evaluate import evaluate as evaluate
    from detexplain.stats.hsic import hsic as hsic

# The module of each public name. It is imported on first use, so that `import detexplain` and
# `--help` load no inference runtime.
_MODULE_OF = {
    "Detections": "core.detections",
    "Explanation": "explanation.explanation",
    "InputError": "core.errors",
    "Notice": "core.errors",
    "Target": "core.detections",
    "audit": "jobs",
    "compare": "jobs",
    "diagnose": "jobs",
    "evaluate": "metrics.evaluate",
    "explain": "methods.explain",
    "field": "jobs",
    "hsic": "stats.hsic",
    "load_explanation": "explanation.explanation",
    "load_model": "adapters.load",
    "load_run": "jobs",
    "repair": "jobs",
    "sweep": "jobs",
    "view": "jobs",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    """Import a public name from its module on first use."""
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'detexplain' has no attribute {name!r}")
    return getattr(importlib.import_module(f"detexplain.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
