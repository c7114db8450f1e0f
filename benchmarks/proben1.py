"""Backprop on Proben1: beside Prechelt's published results, and every rule on thyroid1."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import gaexp
from gaexp_backprop import Rule


class ErrorStatistics(NamedTuple):
    mean: float
    deviation: float

    def __str__(self) -> str:
        return f"{self.mean:.2f} ({self.deviation:.2f})"


@dataclass(frozen=True)
class PublishedResult:
    """Test errors in percent of 60 networks without shortcuts (Prechelt 1994)."""

    hidden: list[int]
    test_row_count: int
    squared_error: ErrorStatistics
    error_rate: ErrorStatistics

    @property
    def max_error_rate(self) -> float:
        """The published mean plus one standard deviation, or plus one test row if that is more."""
        return self.error_rate.mean + max(self.error_rate.deviation, 100 / self.test_row_count)


PUBLISHED = {
    "cancer1": PublishedResult(
        [4, 2], 174, ErrorStatistics(1.32, 0.13), ErrorStatistics(1.38, 0.49)
    ),
    "card1": PublishedResult([32], 172, ErrorStatistics(10.35, 0.29), ErrorStatistics(14.05, 1.03)),
    "diabetes1": PublishedResult(
        [32], 192, ErrorStatistics(16.99, 0.91), ErrorStatistics(24.10, 1.91)
    ),
    "glass1": PublishedResult(
        [16, 8], 53, ErrorStatistics(9.24, 0.32), ErrorStatistics(32.70, 5.34)
    ),
    "thyroid1": PublishedResult(
        [16, 8], 1800, ErrorStatistics(1.28, 0.12), ErrorStatistics(2.38, 0.35)
    ),
}

PUBLISHED_PROTOCOL = """
network {{ hidden = {hidden}, activation = softsign, output = linear, init = uniform(0.01) }}
trainer rprop = backprop {{
  rule = rprop(step = [0.005, 0.02], min_step = 0)
  epochs = 3000, overfit = 5%, progress = 0.01%
}}
"""

EVERY_RULE = """
network {{ hidden = [10], activation = sigmoid, output = sigmoid }}
trainer full = backprop {{ rule = sweep({full}) }}
trainer by_row = backprop {{ rule = sweep({by_row}), batch = 1 }}
"""


def run_trials(file: Path, trainers: str, repeats: int, scale: str = "none") -> pd.DataFrame:
    """Return the trials, with the test `squared_error` and `error_rate` in percent."""
    dataset = f'dataset rows {{ source = proben1("{file.as_posix()}"), scale = {scale} }}'
    trials = gaexp.run(f"repeats = {repeats}\n{dataset}{trainers}", workers=1).trials
    return trials.assign(
        squared_error=100 * trials["test.mse"], error_rate=100 - 100 * trials["test.accuracy"]
    )


def run_published_protocol(directory: Path, name: str, repeats: int) -> pd.DataFrame:
    trainers = PUBLISHED_PROTOCOL.format(hidden=PUBLISHED[name].hidden)
    return run_trials(directory / f"{name}.dt", trainers, repeats).query("arm == 'rprop'")


def print_comparison(directory: Path, repeats: int = 60) -> None:
    print("| set | squared error: Prechelt | gaexp | median ", end="")
    print("| error rate: Prechelt | gaexp | median |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, published in PUBLISHED.items():
        trials, cells = run_published_protocol(directory, name, repeats), [name]
        for error, reference in (
            ("squared_error", published.squared_error),
            ("error_rate", published.error_rate),
        ):
            errors = trials[error]
            cells += [
                str(reference),
                str(ErrorStatistics(errors.mean(), errors.std())),
                f"{errors.median():.2f}",
            ]
        print(f"| {' | '.join(cells)} |", flush=True)


def run_every_rule(directory: Path, repeats: int, scale: str) -> pd.DataFrame:
    """Medians by rule and batch, with every rule at its defaults."""
    rules = [Rule(component, {}) for component in gaexp.load_registry().list_components(Rule.kind)]
    trainers = EVERY_RULE.format(
        full=", ".join(rule.name for rule in rules),
        by_row=", ".join(rule.name for rule in rules if rule.supports_minibatches),
    )
    trials = run_trials(directory / "thyroid1.dt", trainers, repeats, scale)
    trials["batch"] = trials["trainer"].map({"full": "full", "by_row": "1"})  # none for baselines
    trials["rule"] = trials["arm"].str.extract(r"rule=(\w+)")
    groups = trials.groupby(["rule", "batch"])
    medians = groups[["error_rate", "squared_error", "evaluations", "seconds"]].median()
    return medians.assign(completed=groups["error_rate"].count())


def print_ranking(directory: Path, repeats: int = 10) -> None:
    table = run_every_rule(directory, repeats, "none").round({"error_rate": 6})
    table["standardized"] = run_every_rule(directory, repeats, "standardize")["error_rate"]
    table["time_rank"] = table["seconds"].rank(method="min")
    print("| rule | batch | error rate | squared error | error rate, standardized | done ", end="")
    print("| evaluations | seconds | rank by time |\n|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for row in table.reset_index().sort_values(["error_rate", "squared_error"]).itertuples():
        print(
            f"| {row.rule} | {row.batch} | {row.error_rate:.2f} | {row.squared_error:.2f} "
            f"| {row.standardized:.2f} | {row.completed}/{repeats} | {row.evaluations:,.0f} "
            f"| {row.seconds:.3g} | {row.time_rank:.0f} |"
        )


def main() -> None:
    tables = {"prechelt": print_comparison, "rules": print_ranking}
    parser = argparse.ArgumentParser("python -m benchmarks.proben1", description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("directory", type=Path, help="the directory with Proben1's .dt files")
    arguments = parser.parse_args()
    tables[arguments.table](arguments.directory)


if __name__ == "__main__":
    main()
