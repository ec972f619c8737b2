"""Profiles and the HTML report."""
