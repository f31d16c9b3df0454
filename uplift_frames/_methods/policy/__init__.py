"""`policy`: what a fixed rule earns."""
