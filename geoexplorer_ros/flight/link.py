"""Who flies the aircraft: when the link takes control, what it sends, and when it lets go.

It has no clock and no thread. If `tick` is not called nothing is sent, and the autopilot's own
failsafe takes over.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import NamedTuple

from geoexplorer_ros.flight import failsafes, preflight
from geoexplorer_ros.flight.carrot import Carrot, Point
from geoexplorer_ros.flight.endurance import Endurance
from geoexplorer_ros.flight.mavlink.autopilot import Autopilot
from geoexplorer_ros.flight.mavlink.flavours import mavlink
from geoexplorer_ros.flight.mavlink.telemetry import Home, Telemetry
from geoexplorer_ros.flight.pilot import Switch, order_in
from geoexplorer_ros.flight.reports import OFF_ROUTE, Health, Result, State
from geoexplorer_ros.flight.track import Fix
from geoexplorer_ros.geo.frames import LocalFrame
from geoexplorer_ros.mission.plan import Plan

Reply = Callable[[bool, str], None]
TICK_S, SETPOINT_S = 0.02, 0.03  # so a setpoint goes on every second tick
TARGET_S = 1.0  # after which a target, or word of the agent's health, has expired
ASK_S, CHECK_S, BRIEF_S = 0.7, 5.0, 120.0  # a long journal takes a while to go through
PRIME_S, MODE_S = 1.2, 6.0  # PX4 enters Offboard only after a second of setpoints
STUCK_S, HOME_SHIFT_M = 20.0, 5.0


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


class _Exit(NamedTuple):
    returning: bool
    reason: str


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
        self._health: tuple[float, Health] | None = None
        self._target: tuple[float, Point] | None = None
        self._told: object = None
        self._abort_owed = False
        self._attitude: object = None
        # Of the attempt in hand.
        self._attempt, self._order = 0, ""
        self._reply: Reply = _no_reply
        self._carrot: Carrot | None = None
        self._home: Home | None = None
        self._exit: _Exit | None = None
        self._first_mode, self._heartbeats, self._mode_asked = -1, 0, False

    def order(self, order: str, reply: Reply) -> None:
        """One of pilot.ORDERS. The reply to start and resume comes once the agent has begun."""
        if order in ("pause", "abort"):
            in_control = self.phase in (Phase.ENGAGING, Phase.FLYING)
            self._stop(_Exit(order == "abort" and self._returns_afterwards, f"told to {order}"))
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
            self._target, self._exit, self._sent_s = None, None, -math.inf
            self._enter(Phase.CHECKING)
            if self._autopilot.telemetry:  # they may have been changed since the last start
                self._autopilot.telemetry.settings.clear()

    def on_target(self, target: Point) -> None:
        self._target = self._now_s, target

    def on_health(self, health: Health) -> None:
        if health.warning and not (self._health and self._health[1].warning):
            self._say(health.warning, warning=True)
        self._health = self._now_s, health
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
                self._exit = self._exit or _Exit(returning, f"the search is {result.state.value}")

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
        if doubt := self._autopilot.doubt or self._unsafe_frames(telemetry):
            yield doubt
        yield from preflight.state_faults(telemetry, self._now_s)
        yield from preflight.place_faults(self._plan, telemetry, self._now_s)
        if not self.moves_affordable:
            yield "the battery has only enough for the way home; change it"
        if not with_agent:
            return
        if self._health is None or self._now_s - self._health[0] > 2 * TARGET_S:
            yield "the agent is not running; start it"
        elif self._health[1].trouble and not self._health[1].trouble.startswith(OFF_ROUTE):
            yield f"the agent is not ready: {self._health[1].trouble}"
        elif self._health[1].layout != self._plan.layout.digest:
            yield "the agent and the link have different missions; restart both with one"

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
        if reason := self._must_let_go(telemetry):
            return self._let_go(reason)
        assert fix and self._carrot and self._home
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

    def _must_let_go(self, telemetry: Telemetry) -> str | None:
        """Reasons to send nothing more, not even a change of mode."""
        expected = self._first_mode if self.phase is Phase.ENGAGING else telemetry.flavour.ours
        if not telemetry.connected(self._now_s):
            return "the autopilot is silent"
        if telemetry.mode != expected:
            return f"the mode is now {telemetry.flavour.mode_name(telemetry.mode)}"
        if not telemetry.armed:
            return "the aircraft is disarmed"
        if self.phase is not Phase.FLYING and self._now_s - self._since_s > MODE_S:
            return "the autopilot refuses to change its mode"
        return telemetry.lost(self._now_s) or (None if self.pose() else "the pose is unknown")

    def _steer(self, telemetry: Telemetry, aircraft: Point) -> Point | None:
        """The target to fly to. Without one the setpoint stays where it is."""
        if exit_ := self._exit or self._hazard(telemetry, aircraft):
            self._stop(exit_)
            return None
        if (reason := self._cannot_follow()) is None:
            if self.holding:
                self._say("Search goes on")
            self.holding = None
            return self._target and self._target[1]
        if self.holding is None and self._now_s - self._since_s > TARGET_S:
            self.holding = self._now_s, reason
            self._say(f"Holding: {reason}", warning=True)
        elif self.holding and self._now_s - self.holding[0] > self._plan.limits.hold_s:
            self._stop(_Exit(True, reason))
        return None

    def _hazard(self, telemetry: Telemetry, aircraft: Point) -> _Exit | None:
        assert self._carrot and self._home and telemetry.home
        if (range_m := telemetry.range_m(self._now_s)) < self._plan.limits.clearance_m:
            return _Exit(False, f"the ground is only {range_m:.0f} m below")
        if doubt := self._autopilot.doubt or self._unsafe_frames(telemetry):
            return _Exit(False, doubt)
        if telemetry.home != self._home and _shift_m(self._home, telemetry.home) > HOME_SHIFT_M:
            return _Exit(False, "home has moved, so heights and the way back are unchecked")
        if not self.moves_affordable:
            return _Exit(True, "the battery is needed for the way home")
        if self._carrot.strayed(aircraft):
            return _Exit(True, "the aircraft cannot keep to its route")
        if self.holding is None and self._carrot.stuck_s() > STUCK_S:
            return _Exit(True, "the aircraft makes no headway")
        return None

    def _cannot_follow(self) -> str | None:
        assert self._carrot is not None
        if self._target is None or self._now_s - self._target[0] > TARGET_S:
            alive = self._health and self._now_s - self._health[0] <= TARGET_S
            trouble = self._health and self._health[1].trouble
            return (trouble or "the agent sends no target") if alive else "the agent is silent"
        return None if self._carrot.allows(self._target[1]) else "the target is outside the fence"

    def _stop(self, exit_: _Exit) -> None:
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
        heard = telemetry.age_s(mavlink.MAVLINK_MSG_ID_RC_CHANNELS, self._now_s) < TARGET_S
        up = self._switch.flicked(telemetry.channels if heard else (), self._now_s)
        if up:
            self.order(
                "resume" if self._health and self._health[1].resumable else "start", _no_reply
            )
        elif up is False:
            self.close()

    def _unsafe_frames(self, telemetry: Telemetry) -> str | None:
        rendered = self._health is not None and self._health[1].rendered
        if rendered and not (telemetry.simulated or self._rules.rendered_frames_may_steer):
            return (
                "the frames are rendered, and the autopilot is not known to be simulated; "
                "if that is meant, set rendered_frames_may_steer"
            )
        return None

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


def _shift_m(first: Home, second: Home) -> float:
    across_m = LocalFrame(first.place).distance_m(second.place)
    return math.hypot(across_m, first.above_sea_m - second.above_sea_m)
