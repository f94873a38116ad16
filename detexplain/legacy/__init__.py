"""Migrations that read the runs of earlier format versions as today's."""
