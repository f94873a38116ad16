"""Scores detections against labels: matching, error types, AP and slices.

This package depends on no model and no study.
"""
