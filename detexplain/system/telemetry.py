"""Turning off the usage reports of the libraries that detexplain calls."""

import os

# Each library reads its variable once, when it is imported or started. Worker processes inherit
# the variables, and a Ray worker sets them itself when it imports detexplain.
_OPT_OUTS = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}


def opt_out() -> None:
    """Set each library's opt-out variable, unless the user has given it a value."""
    for name, value in _OPT_OUTS.items():
        os.environ.setdefault(name, value)


def onnx_runtime_opted_out() -> bool:
    """Return whether ONNX Runtime's telemetry is meant to be off."""
    return os.environ.get("ORT_DISABLE_TELEMETRY") == _OPT_OUTS["ORT_DISABLE_TELEMETRY"]
