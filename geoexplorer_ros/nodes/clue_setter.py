"""The simulator as the operator: it gives the agent a goal of several clues, and starts it."""

from rcl_interfaces.srv import SetParametersAtomically
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.task import Future
from std_srvs.srv import Trigger

from geoexplorer_ros.errors import SetupError
from geoexplorer_ros.nodes.settings import SimulatorSettings


class ClueSetter:
    """By parameters, since clues on several topics do not arrive together."""

    def __init__(self, node: Node, settings: SimulatorSettings) -> None:
        self._setter = node.create_client(
            SetParametersAtomically, "agent/set_parameters_atomically"
        )
        self._starter = node.create_client(Trigger, "start")
        clues = {
            "goal": settings.goal,
            "goal_photo": list(settings.photo) or "",
            "goal_text": list(settings.text) or "",
        }
        self._clues = [Parameter(name, value=v).to_parameter_msg() for name, v in clues.items()]
        self._setting: Future | None = None
        self._starting: Future | None = None

    def again(self) -> None:
        self._starting = None

    def advance(self) -> None:
        """Call it once the agent has heard the aircraft's pose, and until the search has begun."""
        if self._setting is None:
            if self._setter.service_is_ready() and self._starter.service_is_ready():
                request = SetParametersAtomically.Request(parameters=self._clues)
                self._setting = self._setter.call_async(request)
        elif self._starting is None:
            if self._setting.done():
                self._starting = self._starter.call_async(Trigger.Request())
        elif self._starting.done() and not (reply := self._starting.result()).success:
            if "no recent pose" not in reply.message:
                raise SetupError(reply.message)
            self.again()
