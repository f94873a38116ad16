"""Attribution methods. Each sees the model only through a probe."""
