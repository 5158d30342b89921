"""geoexplorer replay"""

import argparse
import json
import sys
from contextlib import ExitStack
from dataclasses import replace

from geoexplorer_ros.cli import options, report
from geoexplorer_ros.errors import InputError

EXAMPLES = "DCIM/100MEDIA --goal farm.jpg", "flight_bag/ --mission mission.yaml"


def register(verbs: options.Verbs) -> None:
    parser = options.add_verb(verbs, "replay", run, *EXAMPLES)
    parser.add_argument("recording", type=options.path, help="a ROS 2 bag, or geotagged frames")
    options.add_mission_option(parser)
    parser.add_argument("--goal", default="", help="an aerial picture")
    options.add_clue_options(parser, with_map=False)
    parser.add_argument("--poses", type=options.path, help="a CSV that mends the frames' metadata")
    options.add_agent_options(parser)
    options.add_runs_option(parser)
    options.add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    """Look for a goal in a recorded flight. It commands nothing."""
    from geoexplorer_ros.flight.sortie import Brief
    from geoexplorer_ros.journal.folders import RunFolder
    from geoexplorer_ros.mission.brief import brief_of
    from geoexplorer_ros.mission.plan import read_plan
    from geoexplorer_ros.replay import bags, passive, photos
    from geoexplorer_ros.search.goal import goal_of

    options.refuse_with_mission(args, "goal", "photo", "text")
    plan = args.mission and read_plan(args.mission)
    goal = goal_of(args.goal, args.photo or (), args.text or ())
    if not (plan or goal):
        raise InputError("there is nothing to look for; give --mission, --goal, --photo or --text")
    agent, source = options.load_agent(args), args.recording
    with ExitStack() as stack:
        if (source / "metadata.yaml").is_file() or source.suffix.lower() in (".db3", ".mcap"):
            recording = stack.enter_context(
                bags.read_bag(source, plan.optics.delay_s if plan else 0)
            )
        else:
            recording = photos.read_photos(source, args.poses, plan.frame if plan else None)
        recording, optics, layout = passive.fitted(recording, plan)
        brief = Brief("", layout, goal, None, 0) if goal else brief_of(plan, agent)
        journal = RunFolder(args.output).next_journal()
        passive.replay(
            agent, recording, optics, replace(brief, name=source.resolve().name), journal
        )
    for note in recording.notes:
        print(note, file=sys.stderr)
    summary = report.tell(journal, None, args.json)
    if args.json:
        print(json.dumps(summary))
    return 0 if summary["outcome"] == "found" else options.NOT_FOUND
