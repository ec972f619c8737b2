"""Duplicate-question detection on Apache Spark."""
