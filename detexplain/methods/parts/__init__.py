"""`hsic-parts`, the default method: HSIC on the segments of the object itself."""
