"""A call's arguments, validated before any row is read."""
