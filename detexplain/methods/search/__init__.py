"""`hsic-search`, which screens with HSIC, removes cells coarse to fine, and confirms regions."""
