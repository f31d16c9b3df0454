"""Runs every case's SQL on a PostgreSQL server, in a temporary table. It needs `psql`.

python -m tests.rules.postgres "host=127.0.0.1 port=5432 user=postgres"
"""

import json
import subprocess
import sys

import polars as pl

from tests.rules.cases import MANY, RULES, expected, frame

TYPES = {
    pl.Int64: "bigint",
    pl.Float64: "double precision",
    pl.Float32: "real",
    pl.Date: "date",
    pl.Datetime: "timestamptz",
    pl.Boolean: "boolean",
}


def main(connection):
    people, rules = frame(), RULES | MANY
    columns = [
        '"' + name.replace('"', '""') + '" ' + TYPES.get(dtype.base_type(), "text")
        for name, dtype in people.schema.items()
    ]
    script = f"CREATE TEMPORARY TABLE people ({', '.join(columns)});\n"
    script += f"COPY people FROM STDIN (FORMAT csv, HEADER);\n{people.write_csv()}\\.\n"
    for rule in rules.values():
        answers = f"SELECT id, {rule.sql('postgres')} AS treat FROM people"
        script += f"SELECT json_agg(treat ORDER BY id) FROM ({answers}) AS answers;\n"
    command = ["psql", "-Atq", "-v", "ON_ERROR_STOP=1", connection]
    lines = subprocess.check_output(command, input=script, encoding="utf-8").splitlines()
    found = zip(rules.items(), map(json.loads, lines), strict=True)
    wrong = [name for (name, rule), answers in found if answers != expected(rule, people)]
    print(f"{len(rules) - len(wrong)} of {len(rules)} rules agree.", *wrong)
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
