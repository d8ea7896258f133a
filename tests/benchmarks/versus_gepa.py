"""Runs beatblind and gepa side by side on simulated worlds, and prints the true score of
each one's winner.

Usage: python -m tests.benchmarks.versus_gepa results.jsonl [--plot versus_gepa.png]
Each finished search is added to the results file and is not run again, so the command can be
stopped and repeated.
"""

import argparse
import gc
import itertools
import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from evaluators.measure.statistics import bootstrap
from tests.benchmarks.contenders import CONTENDERS
from tests.benchmarks.worlds import WORLDS
from tests.support.planted_endpoint import Endpoint, World

OURS = "beatblind"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("results", type=Path)
    parser.add_argument(
        "--seeds", type=int, default=100, help="how many world seeds; 0 only reports"
    )
    parser.add_argument(
        "--first-seed", type=int, default=0, help="tune on 1000 and up, and report on 0 to 99"
    )
    parser.add_argument("--calls", type=int, nargs="+", default=[1_000, 3_000, 9_000])
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=["default"])
    parser.add_argument("--tools", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--plot", type=Path, help="draw the default world's results into this file")
    args = parser.parse_args()
    gc.set_threshold(
        100_000
    )  # a search keeps nearly all that it makes, so collecting often only takes time
    done = read(args.results)
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    for seed in seeds:
        for world, calls, tool in itertools.product(args.worlds, args.calls, args.tools):
            if seed not in done.get((world, calls, tool), ()):
                with args.results.open("a") as file:
                    print(json.dumps(run(world, calls, tool, seed)), file=file)
        World.ticket.cache_clear()
    results = read(args.results)
    print(table(results))
    if args.plot:
        plot(results, args.plot)


def run(world, calls, tool, seed):
    endpoint = Endpoint(WORLDS[world](seed=seed), 0.0, 0.0)
    winner = CONTENDERS[tool](endpoint, calls)
    return {
        "world": world,
        "calls": calls,
        "tool": tool,
        "seed": seed,
        "truth": endpoint.world.truth(winner.text),
        "claimed": winner.claimed,
        "made": endpoint.calls.total(),
        "reflections": endpoint.calls["reflector"],
        "tokens": endpoint.tokens.total(),
    }


def read(path):
    """For each world, budget and tool, its searches by seed."""
    results = defaultdict(dict)
    for row in map(json.loads, path.read_text().splitlines() if path.exists() else ()):
        results[row["world"], row["calls"], row["tool"]][row["seed"]] = row
    return dict(sorted(results.items()))


def table(results):
    columns = (
        "World",
        "Calls",
        "Tool",
        "Seeds",
        "Truth",
        f"Lead of {OURS}",
        "Claimed",
        "Made",
        "Reflections",
        "Tokens",
    )
    lines = [columns, ["---"] * len(columns)]
    for (world, calls, tool), rows in results.items():
        ours = results.get((world, calls, OURS), {}) if tool != OURS else {}
        leads = [ours[seed]["truth"] - row["truth"] for seed, row in rows.items() if seed in ours]
        truth = with_interval([row["truth"] for row in rows.values()])
        claimed, *counts = (
            fmean(row[key] for row in rows.values())
            for key in ("claimed", "made", "reflections", "tokens")
        )
        figures = [
            truth,
            with_interval(leads),
            f"{claimed:.3f}",
            *(f"{count:,.0f}" for count in counts),
        ]
        lines.append([world, f"{calls:,}", tool, str(len(rows)), *figures])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def with_interval(values):
    if not values:
        return ""
    estimate = bootstrap(values)
    return f"{estimate.mean:.3f} ({estimate.ci[0]:.3f} to {estimate.ci[1]:.3f})"


def plot(results, path):
    from matplotlib.figure import Figure

    curves = defaultdict(dict)
    for (world, calls, tool), rows in results.items():
        if world == "default":
            curves[tool][calls] = bootstrap([row["truth"] for row in rows.values()])
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    for tool, curve in curves.items():
        (line,) = axes.plot(
            list(curve), [point.mean for point in curve.values()], "o-" if OURS in tool else "s--"
        )
        line.set_label(tool)
        low, high = zip(*(point.ci for point in curve.values()), strict=True)
        axes.fill_between(list(curve), low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    budgets = sorted({calls for curve in curves.values() for calls in curve})
    axes.set(xscale="log", xlabel="Calls allowed", ylabel="True score of the winner")
    axes.set_title("Simulation: the default planted world, with 95% intervals")
    axes.set_xticks(budgets, [f"{calls:,}" for calls in budgets])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main()
