"""`monitor`: sequential tests of a live rule."""
