"""The agent node: tiles and poses in, moves and a result out."""

import sys
import time
from collections.abc import Callable
from functools import partial

from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseStamped
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from sensor_msgs.msg import Image
from std_msgs.msg import String
from std_srvs.srv import Trigger

from geoexplorer_ros.agent import Agent
from geoexplorer_ros.errors import GeoExplorerError, InputError
from geoexplorer_ros.flight.mission import Frame, Mission, State, start_cell
from geoexplorer_ros.flight.track import Fix, Track
from geoexplorer_ros.nodes import messages
from geoexplorer_ros.nodes.goals import TOPICS, Goals
from geoexplorer_ros.nodes.outputs import Outputs
from geoexplorer_ros.nodes.parameters import Parameters
from geoexplorer_ros.nodes.priors import Priors
from geoexplorer_ros.nodes.running import run
from geoexplorer_ros.nodes.settings import AgentSettings, SimulatorSettings
from geoexplorer_ros.nodes.subscriptions import SENSOR, AdaptiveSubscription
from geoexplorer_ros.search.goal import goal_of
from geoexplorer_ros.search.loop import prior_weights
from geoexplorer_ros.search.old_map import read_map

HEARTBEAT_S = 0.25
SILENCE_S = 3.0  # a topic that has been quiet for this long is reported


class AgentNode(LifecycleNode):
    def __init__(self) -> None:
        super().__init__("agent")
        self._declared = Parameters(self, AgentSettings, SimulatorSettings)
        self._settings = self._declared.read()
        self._outputs, self._track = Outputs(self), Track()
        self._agent: Agent | None = None
        self._mission: Mission | None = None
        self._goals, self._goal_source = Goals(self._settings, self._now_s()), ""
        self._priors = Priors()
        # Of a goal that has not been begun.
        self._goal_stamp_s: float | None = 0.0 if any(self._settings.clues()) else None
        self._active, self._failure, self._complaint, self._step_ms = False, "", "", 0.0
        self._heard = dict.fromkeys(("pose", "tile"), -SILENCE_S)

        self.create_subscription(PoseStamped, "pose", self._on_pose, SENSOR)
        self._adaptive = [AdaptiveSubscription(self, Image, "tile", self._on_tile)] + [
            AdaptiveSubscription(self, kind, topic, partial(self._on_goal, topic))
            for topic, kind in TOPICS.items()
        ]
        for action in (self.start, self.pause, self.resume, self.abort):
            self.create_service(Trigger, action.__name__, partial(self._serve, action))
        self.create_timer(
            HEARTBEAT_S, self._on_heartbeat, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )
        if self._settings.activate:
            if self.trigger_configure() != TransitionCallbackReturn.SUCCESS:
                raise GeoExplorerError(self._failure)
            self.trigger_activate()

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        try:
            self._settings = settings = self._declared.read()
            prior_weights(settings.prior_weights(), settings.layout().grid)
            agent = Agent.load(settings.bundle or None)
            if settings.map:
                read_map(settings.map, settings.layout().grid)
            if goal := goal_of(*settings.clues(), settings.heading_deg()):
                agent.match(goal, [])  # so that what it lacks is reported on the ground
                self._priors.get(agent, goal, settings)
            self._agent = agent
        except GeoExplorerError as error:
            self._failure = str(error)
            return TransitionCallbackReturn.FAILURE
        self._failure = ""
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._active = True
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        if self._mission and self._mission.state is State.SEARCHING:
            self.pause()
        self._active = False
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: LifecycleState | None) -> TransitionCallbackReturn:
        if self._mission and self._mission.under_way:
            self.abort()
        self._active, self._agent, self._mission = False, None, None
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_cleanup

    def start(self) -> None:
        if self._agent is None or not self._active:
            raise InputError("the node is not active; configure and activate it first")
        if self._mission and self._mission.under_way:
            raise InputError("a search is under way; abort it first")
        self._settings = settings = self._declared.read()
        self._goals.notice(settings, self._now_s())
        goal, source = self._goals.current()
        layout, limits = settings.layout(), settings.limits()
        cell, fix = start_cell(layout, self._track, limits, self._now_s())
        prior = self._priors.get(self._agent, goal, settings)
        search = self._agent.search(goal, layout.grid, cell, settings.budget, prior)
        self._goals.begun()
        self._goal_source = source
        self._mission = Mission(search, layout, self._track, limits, fix, self._now_s())
        self._goal_stamp_s, self._failure, self._outputs.frame = None, "", settings.map_frame
        self._outputs.target(*self._mission.target)
        self._outputs.progress(self._mission)

    def pause(self) -> None:
        self._hold(Mission.pause)

    def resume(self) -> None:
        if not self._active:
            raise InputError("the node is not active; activate it first")
        mission = self._require_mission()
        mission.resume(self._now_s())
        self._outputs.target(*mission.target)
        self._outputs.progress(mission)

    def abort(self) -> None:
        self._hold(Mission.abort)

    def _hold(self, change: Callable[[Mission], None]) -> None:
        mission, fix = self._require_mission(), self._track.latest
        was_flying = mission.state is State.SEARCHING
        change(mission)
        self._goal_stamp_s = None
        if was_flying and fix:
            self._outputs.target(fix.east_m, fix.north_m, mission.height_m)
        self._outputs.progress(mission)

    def _require_mission(self) -> Mission:
        if self._mission is None:
            raise InputError("no search has been started; call start first")
        return self._mission

    def _serve(
        self, action: Callable[[], None], _: Trigger.Request, response: Trigger.Response
    ) -> Trigger.Response:
        try:
            action()
            response.success, response.message = True, self._require_mission().state.value
        except GeoExplorerError as error:
            response.success, response.message = False, str(error)
        return response

    def _on_goal(self, topic: str, message: Image | String) -> None:
        settings, mission = self._declared.read(), self._mission
        self._goals.notice(settings, self._now_s())
        try:
            new = self._goals.receive(topic, message, bool(mission and mission.under_way))
        except InputError as error:
            self.get_logger().error(f"the clue on {topic} is ignored: {error}")
            return
        if new and not (mission and mission.state is State.PAUSED):  # a pause stays in force
            stamp_s = messages.stamp_ns(message.header) / 1e9 if isinstance(message, Image) else 0
            self._goal_stamp_s = min(stamp_s, self._now_s())
            if settings.start_on_goal:
                self._mission = None

    def _on_pose(self, pose: PoseStamped) -> None:
        if pose.header.frame_id != self._map_frame():
            return
        point, stamp_s = pose.pose.position, messages.stamp_ns(pose.header) / 1e9
        self._track.add(Fix(stamp_s, point.x, point.y, point.z))
        self._heard["pose"] = time.monotonic()
        if self._goal_stamp_s is not None and stamp_s >= self._goal_stamp_s:
            self._start_by_itself()
        self._advance()

    def _on_tile(self, image: Image) -> None:
        self._heard["tile"] = time.monotonic()
        if self._mission:
            self._mission.offer(
                Frame(messages.stamp_ns(image.header), lambda: messages.from_image(image))
            )
            self._advance()

    def _start_by_itself(self) -> None:
        if self._active and self.get_parameter("start_on_goal").value:
            try:
                self.start()
            except GeoExplorerError as error:
                self._failure = str(error)

    def _advance(self) -> None:
        began = time.perf_counter()
        if self._mission and (taken := self._mission.advance(self._now_s())):
            frame, step = taken
            self._outputs.step(frame.stamp_ns, step, self._mission)
            self._step_ms = (time.perf_counter() - began) * 1000

    def _on_heartbeat(self) -> None:
        for subscription in self._adaptive:
            subscription.adapt()
        self._goals.notice(self._declared.read(), self._now_s())
        mission = self._mission
        values: dict[str, object] = {"last_step_ms": round(self._step_ms, 1)}
        if self._agent:
            values["back_end"] = self._agent.networks.backend.name
        if mission and mission.state is State.SEARCHING:
            values |= {"goal": self._goal_source, "waiting_for": mission.waiting_for}
            if mission.on_route:
                self._outputs.target(*mission.target)
        level, message = self._health()
        self._outputs.diagnostics(messages.status(self.get_name(), level, message, values))
        if (
            level != DiagnosticStatus.OK
            and message != self._complaint
            and (mission or self._failure)
        ):
            self.get_logger().warning(message)
        self._complaint = message

    def _health(self) -> tuple[bytes, str]:
        mission, now = self._mission, time.monotonic()
        if self._failure:
            return DiagnosticStatus.ERROR, self._failure
        if not self._active:
            return DiagnosticStatus.OK, "inactive"
        if self._now_s() == 0:
            return DiagnosticStatus.WARN, "use_sim_time is set, but nothing is on /clock"
        if now - self._heard["pose"] > SILENCE_S:
            return DiagnosticStatus.WARN, f"no pose in the frame {self._map_frame()}"
        if mission and (trouble := mission.trouble(self._now_s())):
            return DiagnosticStatus.WARN, trouble
        if not mission and now - self._heard["tile"] > SILENCE_S:
            return DiagnosticStatus.WARN, "no tiles"
        return DiagnosticStatus.OK, mission.state.value if mission else "ready"

    def _map_frame(self) -> str:
        """A search keeps the frame that it began in."""
        under_way = self._mission and self._mission.under_way
        return self._settings.map_frame if under_way else self.get_parameter("map_frame").value

    def _now_s(self) -> float:
        return self.get_clock().now().nanoseconds / 1e9


def main() -> int:
    return run(AgentNode, on_stop=lambda node: node.on_shutdown(None))


if __name__ == "__main__":
    sys.exit(main())
