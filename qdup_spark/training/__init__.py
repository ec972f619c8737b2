"""Splits, learners, stacking and tracking."""
