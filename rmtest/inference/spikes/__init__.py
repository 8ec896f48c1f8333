"""Counting the components that are real."""
