"""Statistics: the HSIC estimator, exact and permutation tests, and confidence intervals."""
