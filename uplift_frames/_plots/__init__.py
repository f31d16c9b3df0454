"""Draws finished tables. Nothing here computes a statistic or changes matplotlib's settings."""
