"""From a frame's columns to a validated `Trial`."""
