"""All that exists only to open or resume the runs of earlier releases."""
