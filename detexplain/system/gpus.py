"""Listing this machine's NVIDIA GPUs without loading a framework."""

import os
import shutil
import subprocess


def visible_gpus() -> list[str]:
    """Return the GPUs that this process may use, each as a value for CUDA_VISIBLE_DEVICES."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return [gpu.strip() for gpu in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if gpu.strip()]
    program = shutil.which("nvidia-smi")
    if program is None:
        return []
    command = [program, "--query-gpu=uuid", "--format=csv,noheader"]
    listing = subprocess.run(command, capture_output=True, text=True, check=False)
    return [] if listing.returncode else listing.stdout.split()
