"""Hosts take a frame's columns in, and give a table of the same kind back."""
