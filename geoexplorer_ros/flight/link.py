"""Who flies the aircraft: when the link takes control, what it sends, and when it lets go.

It has no clock and no thread. If `tick` is not called nothing is sent, and the autopilot's own
failsafe takes over.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import partial

from geoexplorer_ros.flight import failsafes, hazards, preflight
from geoexplorer_ros.flight.agent_watch import EXPIRY_S, AgentWatch
from geoexplorer_ros.flight.carrot import Carrot, Point
from geoexplorer_ros.flight.endurance import Endurance
from geoexplorer_ros.flight.hazards import Exit
from geoexplorer_ros.flight.mavlink.autopilot import Autopilot
from geoexplorer_ros.flight.mavlink.flavours import mavlink
from geoexplorer_ros.flight.mavlink.telemetry import Home, Telemetry
from geoexplorer_ros.flight.pilot import Switch, order_in
from geoexplorer_ros.flight.reports import Health, Result, State
from geoexplorer_ros.flight.track import Fix
from geoexplorer_ros.mission.plan import Plan

Reply = Callable[[bool, str], None]
TICK_S, SETPOINT_S = 0.02, 0.03  # so a setpoint goes on every second tick
ASK_S, CHECK_S, BRIEF_S = 0.7, 5.0, 120.0  # a long journal takes a while to go through
PRIME_S, MODE_S = 1.2, 6.0  # PX4 enters Offboard only after a second of setpoints


class Phase(Enum):
    STANDBY = "standing by"
    CHECKING = "checking"
    BRIEFING = "waiting for the agent"
    ENGAGING = "taking control"
    FLYING = "in control"
    LEAVING = "handing back"


@dataclass(frozen=True)
class Rules:
    start_channel: int = 0
    rendered_frames_may_steer: bool = False


class Link:
    def __init__(
        self,
        plan: Plan,
        autopilot: Autopilot,
        rules: Rules,
        ask_agent: Callable[[str, Reply], None],
        announce: Callable[[str], None],
    ) -> None:
        """`ask_agent` calls one of its services, and `announce` is told all that the pilot is."""
        self.phase, self.moves_affordable = Phase.STANDBY, 0
        self.holding: tuple[float, str] | None = None  # since when, and why
        self._plan, self._autopilot, self._rules = plan, autopilot, rules
        self._ask_agent, self._announce = ask_agent, announce
        self._endurance, self._switch = Endurance(plan), Switch(rules.start_channel)
        self._now_s = self._since_s = self._sent_s = -math.inf
        self._agent = AgentWatch(plan.layout.digest)
        self._told: object = None
        self._abort_owed = False
        self._attitude: object = None
        # Of the attempt in hand.
        self._attempt, self._order = 0, ""
        self._reply: Reply = _no_reply
        self._carrot: Carrot | None = None
        self._home: Home | None = None
        self._exit: Exit | None = None
        self._first_mode, self._heartbeats, self._mode_asked = -1, 0, False

    def order(self, order: str, reply: Reply) -> None:
        """One of pilot.ORDERS. The reply to start and resume comes once the agent has begun."""
        if order in ("pause", "abort"):
            in_control = self.phase in (Phase.ENGAGING, Phase.FLYING)
            self._stop(Exit(order == "abort" and self._returns_afterwards, f"told to {order}"))
            self._ask_agent(order, _no_reply if in_control else reply)
            self._abort_owed = order == "abort" or self._abort_owed
            if in_control:
                reply(True, "handing back")
        elif self.phase is not Phase.STANDBY:
            reply(False, f"the link is already {self.phase.value}; pause first")
        elif order == "resume" and self._abort_owed:
            reply(False, "the search was aborted; start a new one")
        else:
            self._abort_owed = False
            self._attempt, self._order, self._reply = self._attempt + 1, order, reply
            self._exit, self._sent_s = None, -math.inf
            self._agent.forget_target()
            self._enter(Phase.CHECKING)
            if self._autopilot.telemetry:  # they may have been changed since the last start
                self._autopilot.telemetry.settings.clear()

    def on_target(self, target: Point) -> None:
        self._agent.on_target(target, self._now_s)

    def on_health(self, health: Health) -> None:
        if health.warning and not self._agent.health.warning:
            self._say(health.warning, warning=True)
        self._agent.on_health(health, self._now_s)
        if self._abort_owed and health.resumable:  # the agent was down when it was told
            self._ask_agent("abort", _no_reply)

    def on_result(self, result: Result) -> None:
        if self.phase in (Phase.BRIEFING, Phase.ENGAGING, Phase.FLYING, Phase.LEAVING):
            if (result.state, result.moves) != self._told:
                for line in result.lines():
                    self._say(line)
            self._told = result.state, result.moves
            if result.state is not State.SEARCHING and self.phase is not Phase.LEAVING:
                returning = self._returns_afterwards and result.state is not State.PAUSED
                self._exit = self._exit or Exit(returning, f"the search is {result.state.value}")

    def new_pose(self) -> Fix | None:
        """The pose, once for each attitude that the autopilot sends."""
        telemetry = self._autopilot.telemetry
        if telemetry is None or telemetry.attitude is self._attitude:
            return None
        self._attitude = telemetry.attitude
        return self.pose()

    def pose(self) -> Fix | None:
        """In the map frame, at the time of the latest attitude. None while it is in doubt."""
        telemetry = self._autopilot.telemetry
        if not (telemetry and telemetry.position and telemetry.attitude and telemetry.home):
            return None
        (time_s, attitude), position = telemetry.attitude, telemetry.position
        up_m = preflight.home_in_map(self._plan, telemetry.home)[2] + position.above_home_m
        point = *self._plan.frame.to_local(position.place), up_m
        if telemetry.lost(self._now_s) or not math.isfinite(up_m):
            return None
        seconds = min(max(time_s - position.time_s, -0.5), 0.5)
        east_m, north_m, up_m = (
            x + v * seconds for x, v in zip(point, position.velocity_enu, strict=True)
        )
        return Fix(time_s, east_m, north_m, up_m, attitude)

    def tick(self, now_s: float) -> None:
        self._now_s = now_s
        commands, telemetry = self._autopilot.poll(now_s), self._autopilot.telemetry
        for command in commands:
            answer = partial(_acknowledge, self._autopilot, command)
            if order := order_in(command):
                self.order(order, answer)
            else:
                answer(False, "unknown")
        if telemetry:
            self._watch_battery(telemetry)
            self._watch_switch(telemetry)
        if self.phase is Phase.CHECKING:
            self._check()
        elif self.phase is Phase.BRIEFING and now_s - self._since_s > BRIEF_S:
            self._refuse("the agent did not answer; see its log")
        elif self.phase not in (Phase.STANDBY, Phase.BRIEFING):
            assert telemetry is not None
            self._command(telemetry)

    def close(self) -> None:
        """For a node that is being stopped: call `tick` until it is standing by."""
        if self.phase is not Phase.STANDBY:
            self.order("pause", _no_reply)

    # Before taking control

    def _check(self) -> None:
        telemetry = self._autopilot.telemetry
        if fault := next(self._faults(), None):
            return self._refuse(fault)
        assert telemetry is not None
        missing = failsafes.unanswered(telemetry.flavour, telemetry.settings)
        if missing and self._now_s - self._since_s < CHECK_S:
            if self._now_s - self._sent_s > ASK_S:
                self._autopilot.ask_for(missing)
                self._sent_s = self._now_s
        elif faults := list(preflight.setting_faults(self._plan, telemetry)):
            self._refuse(*faults)
        else:
            self._first_mode, self._home, self._told = telemetry.mode, telemetry.home, None
            self._enter(Phase.BRIEFING)
            self._ask_agent(self._order, partial(self._briefed, self._attempt))

    def _faults(self, with_agent: bool = True) -> Iterator[str]:
        """Read only up to the first."""
        telemetry = self._autopilot.telemetry
        if telemetry is None or not telemetry.connected(self._now_s):
            yield "no autopilot is heard; check the link's address and the cable"
            return
        if doubt := self._doubt(telemetry):
            yield doubt
        yield from preflight.state_faults(telemetry, self._now_s)
        yield from preflight.place_faults(self._plan, telemetry, self._now_s)
        if not self.moves_affordable:
            yield "the battery has only enough for the way home; change it"
        if with_agent and (unready := self._agent.why_not_ready(self._now_s)):
            yield unready

    def _briefed(self, attempt: int, begun: bool, message: str) -> None:
        if attempt != self._attempt or self.phase is not Phase.BRIEFING:
            return  # it was called off, and the agent has been told
        telemetry, fix = self._autopilot.telemetry, self.pose()
        fault = next(self._faults(with_agent=False), None) if begun else message
        if fault or telemetry is None or fix is None or telemetry.mode != self._first_mode:
            if begun:
                self._ask_agent("pause", _no_reply)
            return self._refuse(fault or "the mode has changed; try again")
        self._carrot, self._mode_asked = Carrot(self._plan, fix[1:4], self._now_s), False
        self._enter(Phase.ENGAGING)
        self._answer(True, Phase.ENGAGING.value)

    def _refuse(self, *faults: str) -> None:
        for fault in faults:
            self._say(f"No {self._order}: {fault}", warning=True)
        self._enter(Phase.STANDBY)
        self._answer(False, ". ".join(faults))

    # In control

    def _command(self, telemetry: Telemetry) -> None:
        fix, flavour = self.pose(), telemetry.flavour
        if self.phase is Phase.ENGAGING and telemetry.mode == flavour.ours:
            self._enter(Phase.FLYING)
            self._say("Search in control")
        expected = self._first_mode if self.phase is Phase.ENGAGING else flavour.ours
        if (reason := hazards.reason_to_let_go(telemetry, expected, self._now_s)) or fix is None:
            return self._let_go(reason or "the pose is unknown")
        if self.phase is not Phase.FLYING and self._now_s - self._since_s > MODE_S:
            return self._let_go("the autopilot refuses to change its mode")
        assert self._carrot and self._home
        target = self._steer(telemetry, fix[1:4]) if self.phase is Phase.FLYING else None
        self._carrot.advance(target, fix[1:4], self._now_s)
        if self._now_s - self._sent_s >= SETPOINT_S:
            east_m, north_m, up_m = self._carrot.point
            above_home_m = up_m - preflight.home_in_map(self._plan, self._home)[2]
            # With the picture's top to the north, a frame covers a cell best.
            heading_deg = -self._plan.mission.camera.yaw_deg
            place = self._plan.frame.to_earth(east_m, north_m)
            self._autopilot.send_setpoint(place, above_home_m, heading_deg)
            self._sent_s = self._now_s
        # A mode is asked for only in answer to a heartbeat, so never over the pilot's newer choice.
        heartbeats = telemetry.counts[mavlink.MAVLINK_MSG_ID_HEARTBEAT]
        fresh, self._heartbeats = heartbeats != self._heartbeats, heartbeats
        if fresh and self.phase is Phase.ENGAGING and self._now_s - self._since_s > PRIME_S:
            self._autopilot.send_mode(flavour.ours)
            self._mode_asked = True
        elif fresh and self.phase is Phase.LEAVING:
            assert self._exit is not None
            self._autopilot.send_mode(flavour.home if self._exit.returning else flavour.hold)

    def _steer(self, telemetry: Telemetry, aircraft: Point) -> Point | None:
        """The target to fly to. Without one the setpoint stays where it is."""
        assert self._carrot and self._home
        doubt, clearance_m = self._doubt(telemetry), self._plan.limits.clearance_m
        if exit_ := (
            self._exit
            or hazards.hazard_to_aircraft(telemetry, self._home, clearance_m, self._now_s)
            or (Exit(False, doubt) if doubt else None)
            or hazards.hazard_to_search(self._carrot, aircraft, self.moves_affordable)
        ):
            self._stop(exit_)
            return None
        if (target := self._agent.target(self._now_s)) and self._carrot.allows(target):
            if self.holding:
                self._say("Search goes on")
            self.holding = None
            return target
        reason = (
            "the target is outside the fence" if target else self._agent.why_no_target(self._now_s)
        )
        if self.holding is None and self._now_s - self._since_s > EXPIRY_S:
            self.holding = self._now_s, reason
            self._say(f"Holding: {reason}", warning=True)
        elif self.holding and self._now_s - self.holding[0] > self._plan.limits.hold_s:
            self._stop(Exit(True, reason))
        return None

    def _stop(self, exit_: Exit) -> None:
        if self.phase in (Phase.CHECKING, Phase.BRIEFING):
            self._refuse(exit_.reason)
        elif self.phase is Phase.ENGAGING and not self._mode_asked:
            self._let_go(exit_.reason)
        elif self.phase is Phase.ENGAGING:  # the mode may be about to change, so see it through
            self._exit = exit_
        elif self.phase is Phase.FLYING:
            self._exit = exit_
            self._enter(Phase.LEAVING)
            self._say(f"{'Returning' if exit_.returning else 'Stopping'}: {exit_.reason}")

    def _let_go(self, reason: str) -> None:
        self._say(f"Search has let go: {reason}", warning=self.phase is not Phase.LEAVING)
        telemetry = self._autopilot.telemetry
        if telemetry and telemetry.armed and telemetry.mode == telemetry.flavour.ours:
            self._say("TAKE OVER: change the mode", warning=True)
        self._enter(Phase.STANDBY)
        self._ask_agent("pause", _no_reply)

    # At all times

    def _watch_battery(self, telemetry: Telemetry) -> None:
        self._endurance.note(telemetry.battery, self._now_s)
        if telemetry.position and telemetry.home:
            places = map(
                self._plan.frame.to_local, (telemetry.position.place, telemetry.home.place)
            )
            way = math.dist(*places), telemetry.position.above_home_m
            self.moves_affordable = self._endurance.moves(*way, self._now_s)

    def _watch_switch(self, telemetry: Telemetry) -> None:
        heard = telemetry.age_s(mavlink.MAVLINK_MSG_ID_RC_CHANNELS, self._now_s) < EXPIRY_S
        up = self._switch.flicked(telemetry.channels if heard else (), self._now_s)
        if up:
            self.order("resume" if self._agent.health.resumable else "start", _no_reply)
        elif up is False:
            self.close()

    def _doubt(self, telemetry: Telemetry) -> str | None:
        """Whether this is an aircraft that these frames may steer."""
        allowed = telemetry.simulated or self._rules.rendered_frames_may_steer
        if self._agent.health.rendered and not allowed:
            return (
                "the frames are rendered, and the autopilot is not known to be simulated; "
                "if that is meant, set rendered_frames_may_steer"
            )
        return self._autopilot.doubt

    @property
    def _returns_afterwards(self) -> bool:
        return self._plan.mission.afterwards == "return"

    def _enter(self, phase: Phase) -> None:
        self.phase, self._since_s, self.holding = phase, self._now_s, None

    def _answer(self, accepted: bool, message: str) -> None:
        reply, self._reply = self._reply, _no_reply
        reply(accepted, message)

    def _say(self, text: str, warning: bool = False) -> None:
        self._autopilot.send_text(text, warning)
        self._announce(text)


def _no_reply(accepted: bool, message: str) -> None:
    pass


def _acknowledge(autopilot: Autopilot, command: object, accepted: bool, message: str) -> None:
    autopilot.answer(command, accepted)
