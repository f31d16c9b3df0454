"""Tests of the data for what would bias an estimate: overlap, treatment rate and balance."""
