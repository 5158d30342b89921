"""Running a node as a process: one line for a failure, and a quiet stop on a signal."""

import contextlib
import gc
import signal
import sys
from collections.abc import Callable
from typing import TypeVar

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from geoexplorer_ros.errors import GeoExplorerError, error_line
from geoexplorer_ros.nodes.middleware import prepare_environment

SIGNAL_POLL_S = 0.3
AnyNode = TypeVar("AnyNode", bound=Node)


class Finished(Exception):
    """Raised from a callback when the node's work is done."""


def run(
    make_node: Callable[[], AnyNode], on_stop: Callable[[AnyNode], object] | None = None
) -> int:
    """Spin on one thread, so that callbacks never overlap. Returns the exit status."""
    prepare_environment()
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))
    try:
        try:
            # rclpy's own handlers would shut the context down before on_stop could publish.
            rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        except RuntimeError as error:
            cause = " ".join(str(error).split())
            raise GeoExplorerError(f"ROS cannot start ({cause}); check the --ros-args") from None
        node, executor = make_node(), SingleThreadedExecutor()
        executor.add_node(node)
        gc.freeze()  # or each full collection would go through all the libraries, and stall
        with contextlib.suppress(Finished):
            while not signals:
                executor.spin_once(SIGNAL_POLL_S)
        if on_stop:
            on_stop(node)
        node.destroy_node()
    except (GeoExplorerError, OSError) as error:
        print(error_line(error), file=sys.stderr)
        return 1
    finally:
        rclpy.try_shutdown()
    return 0
