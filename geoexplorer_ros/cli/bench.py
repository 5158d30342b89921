"""geoexplorer bench"""

import argparse
import json
import os
from statistics import mean

from geoexplorer_ros.cli import options

PUBLISHED = "published design's step"


def register(verbs: options.Verbs) -> None:
    parser = options.add_verb(verbs, "bench", run, "--area scenes/ --json")
    parser.add_argument("--area", type=options.path, help="a picture or folder (synthetic)")
    parser.add_argument("--episodes", type=options.at_least(1), default=40, help="(40)")
    parser.add_argument("--no-baseline", action="store_true", help="skip the part that needs torch")
    options.add_bundle_option(parser)
    options.add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    """Time the agent beside the published design."""
    from geoexplorer_ros.evaluation import timing
    from geoexplorer_ros.sim.areas import synthetic_area
    from geoexplorer_ros.sim.datasets import find_areas

    areas = find_areas(args.area) if args.area else [synthetic_area(seed) for seed in range(2)]
    memory_mb = timing.peak_memory_mb(args.bundle)
    times, speed_ups = timing.time_agent(args.bundle, areas, args.episodes), {}
    if not args.no_baseline:
        from geoexplorer_training.published_step import PublishedDesign

        published, tiles = PublishedDesign(), timing.sample_tiles(areas)[:10]
        published.time_steps(tiles)  # to warm up
        baseline_ms = 1000 * mean(mean(published.time_steps(tiles)) for _ in range(3))
        speed_ups = {
            name: baseline_ms / ms for name, ms in times.items() if name.startswith("step")
        }
        times[PUBLISHED] = baseline_ms
    if args.json:
        report = {
            "cores": os.cpu_count(),
            "ms": times,
            "speed_up": speed_ups,
            "memory_mb": memory_mb,
        }
        print(json.dumps(report))
        return
    for name, ms in times.items():
        print(
            f"{name:34}{ms:8.2f} ms", f"{speed_ups[name]:6.1f}x faster" if name in speed_ups else ""
        )
    print(f"{'peak memory of a search':34}{memory_mb:8.0f} MB")
