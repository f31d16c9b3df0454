"""Tests of the data for what would make a number mislead."""
