"""The HSIC engine, exact and permutation tests, and intervals."""
