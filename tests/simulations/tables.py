"""Prints simulated figures as the tables of docs/coverage.md."""

from tests.benchmarks.measuring import print_header, print_row


def coverage_cell(percent):
    """In bold if it is under 93."""
    return f"**{percent:.1f}**" if round(percent, 1) < 93 else f"{percent:.1f}"


def print_columns(title, columns, cell=coverage_cell):
    """`columns` maps each heading to its figures, by the name of their row."""
    print_header(title, *columns)
    for name in dict.fromkeys(name for column in columns.values() for name in column):
        print_row(name, *(cell(each[name]) if name in each else "" for each in columns.values()))
