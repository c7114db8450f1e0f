"""Run the workloads whose names start with the given prefixes, or all, and rank the speedups."""

import argparse
from importlib import import_module
from pkgutil import iter_modules

from benchmarks import workloads
from benchmarks.processes import limit_cores


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("prefixes", nargs="*")
    parser.add_argument("--list", action="store_true", help="list the workloads, and run none")
    arguments = parser.parse_args()

    limit_cores(1)  # before any library is imported and sizes its thread pool
    selected = [
        workload
        for module in iter_modules(workloads.__path__)
        for workload in import_module(f"{workloads.__name__}.{module.name}").WORKLOADS
        if workload.name.startswith(tuple(arguments.prefixes) or "")
    ]
    speedups: dict[str, float] = {}
    for workload in selected:
        if arguments.list:
            print(f"{workload.name}: {workload.title}")
        else:
            print(f"\n### {workload.name}: {workload.title}\n", flush=True)
            if speedup := workload.run():
                speedups[workload.name] = speedup
    if len(speedups) > 1:
        print("\n### Speedup over the fastest peer, the lowest first\n")
        for name in sorted(speedups, key=speedups.__getitem__):
            print(f"{speedups[name]:8.2f}x  {name}")


if __name__ == "__main__":
    main()
