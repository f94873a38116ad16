"""The HSIC engine, significance tests and bootstrap intervals."""
