"""`hsic-search`: screen with HSIC, eliminate cells from coarse to fine, and confirm regions."""
