"""The process's dealings with its machine: threads, GPUs, telemetry and progress bars."""
