"""Detections against labels: matches, errors, AP and slices. It knows no model and no study."""
