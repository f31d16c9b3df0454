"""Times and memory beside the peers and an earlier revision, with a check that all agree.

pip install ".[benchmark]" && python -m tests.benchmarks.speed [--earlier REVISION]
"""

import argparse
from collections import defaultdict
from contextlib import ExitStack
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np

from tests.benchmarks.cases import CASES, SMALL, TIMED, WEIGHED, Data
from tests.benchmarks.measuring import (
    ROOT,
    SCORES,
    checked_out,
    figure,
    in_new_process,
    new_process,
    print_header,
    print_machine,
    print_row,
    resident_megabytes,
    timed,
)

NOW, EARLIER, PEER = "now", "earlier", "peer"
POOLING = "pooling"


@lru_cache(maxsize=1)
def data_of(rows, options):
    return Data(rows, **dict(options))


def rows_of(case, rows):
    return int(case.rows if case.rows > 1 else case.rows * rows)


def prepared(name, side, rows, options):
    """The work, after a run on a few rows has paid for its imports."""
    case = CASES[name]
    work = case.peer.work if side == PEER else case.work
    few = {key: min(value, 5) if key == "segments" else value for key, value in options}
    work(Data(2_000, **few))
    data = data_of(rows, options)
    data.pandas  # noqa: B018 (made before the clock starts)
    return lambda: work(data)


def some_figures(answer):
    """About a thousand of an answer's estimates."""
    answer = getattr(answer, "profit", answer)  # of a Rule
    names = [name for name in ("estimate", "qini") if name in getattr(answer, "columns", ())]
    values = np.ravel(answer[names[0]].to_numpy() if names else answer).astype(float)
    return values[:: len(values) // 1_000 + 1]


def seconds_and_answer(name, side, rows, options):
    seconds, answer = timed(prepared(name, side, rows, options), 1_000 if rows <= SMALL else 20)
    return seconds, some_figures(answer)


def our_answer_for_peer(name, rows, options):
    case = CASES[name]
    return some_figures((case.peer.ours or case.work)(data_of(rows, options)))


def extra_megabytes(name, side, rows, options):
    work = prepared(name, side, rows, options)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_megabytes("VmRSS")
    work()
    return resident_megabytes("VmHWM") - before


def pooling_error(rows):
    """The most that 65,536 cells move an area, in standard errors."""
    errors = []
    for scores in ("normal", "cauchy", "narrow"):
        trial = Data(rows, scores).polars.uplift
        for area in (trial.qini, trial.auuc, trial.autoc):
            exact, pooled = area(), area(resolution=65_536, level=None)
            errors.append(((pooled["estimate"] - exact["estimate"]) / exact["std_error"]).item())
    return np.abs(errors).max()


class Bench:
    def __init__(self, options, earlier):
        self.rows, self.shapes, self.revision = options.rows, options.scores, options.earlier
        self.rounds = options.rounds
        self.folders = {NOW: ROOT} | ({EARLIER: earlier} if earlier else {})
        self.folders |= {} if options.no_peers else {PEER: ROOT}

    def sides(self, case):
        absent = [EARLIER] * (not case.released) + [PEER] * (case.peer is None)
        return [side for side in self.folders if side not in absent]

    def runs(self, names):
        """Sorted by their data, so that each set is made once."""
        runs = []
        for name in names:
            case = CASES[name]
            for scores in self.shapes if case.every_shape else ["uniform"]:
                options = tuple(sorted(({"scores": scores} | case.data).items()))
                runs.append((rows_of(case, self.rows), options, name))
        return sorted(runs, key=str)

    def time(self, names):
        """Milliseconds by case and side. Each side has its own process, and they take turns."""
        times, by_peer = defaultdict(lambda: defaultdict(list)), {}
        with ExitStack() as stack:
            processes = {s: stack.enter_context(new_process(f)) for s, f in self.folders.items()}
            for rows, options, name in self.runs(names):
                case, answers = CASES[name], {}
                seconds = defaultdict(list)
                for turn, side in product(range(self.rounds), self.sides(case)):
                    key = (case.peer if side == PEER else name, side, rows, options, turn)
                    if key not in by_peer:  # one run of a peer serves all cases that it meets
                        job = processes[side].submit(seconds_and_answer, name, side, rows, options)
                        by_peer[key] = job.result()
                    seconds[side].append(by_peer[key][0])
                    answers[side] = by_peer[key][1]
                for side, found in seconds.items():
                    times[name][side].append(1e3 * min(found))
                if PEER in answers:
                    ours = processes[NOW].submit(our_answer_for_peer, name, rows, options).result()
                    report_difference(name, PEER, ours, answers[PEER], case.peer.tolerance)
                # Revisions may differ in how they correct a choice, and in its baseline.
                if EARLIER in answers and not name.startswith(("cutoff", "choose", "report")):
                    report_difference(name, EARLIER, answers[NOW], answers[EARLIER], 1e-7)
        return times

    def weigh(self, names):
        sizes = defaultdict(dict)
        for name in names:
            case = CASES[name]
            for side in self.sides(case):
                given = (name, side, rows_of(case, self.rows), tuple(case.data.items()))
                sizes[name][side] = [
                    in_new_process(extra_megabytes, *given, folder=self.folders[side])
                ]
        return sizes

    def print_table(self, names, found, unit, ratio):
        if not names:
            return
        others = [side for side in (PEER, EARLIER) if any(side in found[name] for name in names)]
        titles = {PEER: ["Peer", f"Peer, {unit}"], EARLIER: [f"At {self.revision}, {unit}"]}
        print_header("Work", f"Ours, {unit}", *(t for s in others for t in [*titles[s], ratio]))
        for name in names:
            case, own = CASES[name], found[name]
            cells = [case.label.format(rows=rows_of(case, self.rows)), figure(own[NOW])]
            for side in others:
                if side in own:
                    cells += [case.peer.name] if side == PEER else []
                    cells += [figure(own[side]), figure(np.divide(own[side], own[NOW]))]
                else:
                    cells += [""] * (len(titles[side]) + 1)
            print_row(*cells)


DIFFERENCES = []


def report_difference(name, side, ours, theirs, tolerance):
    if not np.allclose(ours, theirs, rtol=tolerance, atol=1e-9, equal_nan=True):
        DIFFERENCES.append(f"{name} differs from the {side} by {np.abs(ours - theirs).max():.2g}")


def main():
    every = [*CASES, POOLING]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--earlier", metavar="REVISION", help="also time this git revision")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--only", nargs="+", choices=every, default=every)
    parser.add_argument("--scores", nargs="+", choices=SCORES, default=list(SCORES))
    parser.add_argument(
        "--rounds", type=int, default=1, help="turns for each side; the best counts"
    )
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    print_machine()
    with checked_out(options.earlier) as earlier:
        bench = Bench(options, earlier)
        names = [name for name in TIMED if name in options.only]
        times = bench.time(names)
        for alone in (False, True):
            chosen = [name for name in names if (CASES[name].peer is None) == alone]
            bench.print_table(chosen, times, "ms", "Times as fast")
        names = [name for name in WEIGHED if name in options.only]
        bench.print_table(names, bench.weigh(names), "MB", "Times as much")
    if POOLING in options.only:
        error = in_new_process(pooling_error, options.rows)
        print(f"\nPooling moved an area by {error:.1g} standard errors at most.")
    if DIFFERENCES:
        raise SystemExit("\n".join(DIFFERENCES))


if __name__ == "__main__":
    main()
