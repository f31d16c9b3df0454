"""Puts finished tables into sentences and onto a page. Nothing here reads a frame."""
