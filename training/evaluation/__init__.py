"""Measuring scores against labels: ranking, calibration, comparison and reports."""
