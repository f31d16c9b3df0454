"""From a frame's columns to checked rows: input rules, labels, segments and adjustment."""
