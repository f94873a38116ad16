"""The parts of scripts/benchmark.py. Each case runs in a process of its own."""
