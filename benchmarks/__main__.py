"""Times Drivetrain against its peers. Exits with 1 on a failure or a missed target."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from . import chart, peers, report
from .case import Case
from .cases import find_cases
from .runner import WorkerError, run_case


def parse_arguments(cases: dict[str, Case]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="cases:\n" + "\n".join(f"  {case.name:<22}{case.title}" for case in cases.values()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="default: all")
    add("--repeats", type=int, help="default: the case's own number")
    add(
        "--threads",
        type=int,
        action="append",
        help="a thread setting to try; may be repeated (default: 1 and all cores)",
    )
    add(
        "--scale",
        type=float,
        default=1.0,
        help="multiplies each case's size, for a quick trial that judges no target",
    )
    add(
        "--cache",
        type=Path,
        default=peers.CACHE,
        help="where the peers are installed (default: %(default)s)",
    )
    add("--json", type=Path, help="default: results.json in the cache")
    add("--chart", type=Path, help="default: chart.png in the cache")
    add(
        "--merge",
        type=Path,
        nargs="+",
        metavar="JSON",
        help="time nothing, and report these results as one; a later file's case wins",
    )
    args = parser.parse_args()
    if args.merge and args.cases:
        parser.error("--merge times nothing, so it takes no CASE")
    if unknown := [name for name in args.cases if name not in cases]:
        parser.error(f"no case {unknown[0]!r}; choose from {', '.join(cases)}")
    numbers = [args.repeats, args.scale, *(args.threads or ())]
    if any(number is not None and number <= 0 for number in numbers):
        parser.error("--repeats, --threads and --scale must be positive")
    return args


def measure(cases: list[Case], args: argparse.Namespace) -> tuple[list[report.Row], bool]:
    """The rows of the cases that ran, and whether any failed. Saves after each case."""
    json_path = args.json or args.cache / "results.json"
    json_path.parent.mkdir(parents=True, exist_ok=True)

    rows: list[report.Row] = []
    failed = False
    for case in cases:
        try:
            results = run_case(
                case,
                repeats=args.repeats or case.repeats,
                threads=sorted(set(args.threads or case.threads or (1, os.cpu_count() or 1))),
                scale=args.scale,
                cache=args.cache.resolve(),
            )
        except (WorkerError, BrokenPipeError, subprocess.CalledProcessError) as error:
            print(f"{case.name} failed: {error}", file=sys.stderr)
            failed = True
        else:
            rows += report.summarise(case, results, judge=args.scale == 1)
            json_path.write_text(report.to_json(rows, report.this_machine()))
    if rows:
        print(f"Every sample is in {json_path}", file=sys.stderr)
    return rows, failed


def main() -> int:
    cases = find_cases()
    args = parse_arguments(cases)
    machine, failed = report.this_machine(), False
    if args.merge:
        try:
            rows, machine = report.merge(args.merge)
        except ValueError as error:
            sys.exit(str(error))
        if args.json:
            args.json.parent.mkdir(parents=True, exist_ok=True)
            args.json.write_text(report.to_json(rows, machine))
    else:
        rows, failed = measure([cases[name] for name in args.cases or cases], args)

    if rows:
        print(report.to_markdown(rows, machine))
        chart_path = args.chart or args.cache / "chart.png"
        chart.draw(rows, chart_path)
        print(f"The chart is in {chart_path}", file=sys.stderr)
    return int(failed or any(row.met is False for row in rows))


if __name__ == "__main__":
    sys.exit(main())
