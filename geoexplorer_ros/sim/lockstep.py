"""The whole flight loop in one process and in simulated time: no ROS, but real MAVLink bytes."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from geoexplorer_ros.agent import Agent
from geoexplorer_ros.errors import GeoExplorerError
from geoexplorer_ros.flight.frames import Frame
from geoexplorer_ros.flight.link import TICK_S, Link, Phase, Reply, Rules
from geoexplorer_ros.flight.mavlink.autopilot import Autopilot
from geoexplorer_ros.flight.searcher import Searcher
from geoexplorer_ros.flight.sortie import Limits
from geoexplorer_ros.flight.track import Fix
from geoexplorer_ros.geo import attitudes
from geoexplorer_ros.geo.orthophoto import Orthophoto
from geoexplorer_ros.journal.folders import RunFolder
from geoexplorer_ros.mission.brief import brief_of
from geoexplorer_ros.mission.plan import Plan
from geoexplorer_ros.pictures import Picture
from geoexplorer_ros.search.grid import Cell
from geoexplorer_ros.sim.aircraft import aircraft_over
from geoexplorer_ros.sim.airframe import Conditions
from geoexplorer_ros.sim.renderer import Renderer

FRAME_TICKS, DELAY_TICKS, REPORT_TICKS = 5, 4, 12  # 10 frames a second, 80 ms late
EPOCH_S = 1.8e9  # of the agent's clock


@dataclass
class Pipe:
    """One end of a wire."""

    incoming: bytearray = field(default_factory=bytearray)
    outgoing: bytearray = field(default_factory=bytearray)
    cut: bool = False

    def read(self) -> bytes:
        data = bytes(self.incoming)
        self.incoming.clear()
        return b"" if self.cut else data

    def write(self, data: bytes) -> None:
        self.outgoing.extend(b"" if self.cut else data)


class Lockstep:
    """Its parts are public, so that a scenario can break them."""

    def __init__(
        self,
        agent: Agent,
        plan: Plan,
        ground: Orthophoto,
        folder: RunFolder,
        start: Cell,
        flavour: str = "px4",
        seed: int = 0,
        conditions: Conditions | None = None,
        rules: Rules | None = None,
    ) -> None:
        self.plan = plan
        self._agent = agent
        self._folder = folder
        self._brief = brief_of(plan, agent)
        self.wire = Pipe()
        far_end = Pipe(self.wire.outgoing, self.wire.incoming)
        self.aircraft = aircraft_over(plan, start, far_end, flavour, seed, conditions)
        self.said: list[str] = []
        self.link = Link(plan, Autopilot(self.wire), rules or Rules(), self._ask, self._hear)
        self.link_alive, self.clock_s, self._ticks = True, EPOCH_S, 0
        renderer = Renderer(ground, plan.terrain, plan.optics, seed)
        self.camera: Callable[[Fix], Picture] | None = renderer.render
        self.searcher: Searcher | None = None  # None while the agent is dead
        self.restart_agent()
        self._home_m = plan.frame.to_local(self.aircraft.frame.origin)
        self._asked: deque[tuple[str, Reply]] = deque()
        self._exposed: deque[tuple[int, Frame]] = deque()

    def restart_agent(self) -> None:
        self.searcher = Searcher(self._folder)
        self.searcher.prepare(self._brief)

    def order(self, order: str) -> tuple[bool, str]:
        replies: list[tuple[bool, str]] = []
        self.link.order(order, lambda *reply: replies.append(reply))
        self.run(200, until=lambda: bool(replies))
        return replies[0]

    def fly(self, longest_s: float = 3600) -> None:
        """Until the link has let go."""
        self.run(longest_s, until=lambda: self.link.phase is Phase.STANDBY)

    def run(self, seconds: float, until: Callable[[], bool] = bool) -> None:
        for _ in range(round(seconds / TICK_S)):
            if until():
                return
            self._ticks, self.clock_s = self._ticks + 1, self.clock_s + TICK_S
            self.aircraft.tick(TICK_S)
            if self.link_alive:
                self.link.tick(self._ticks * TICK_S)
            if self.searcher:
                self._run_agent(self.searcher)

    def true_pose(self) -> Fix:
        airframe = self.aircraft.modes.airframe
        home_m = *self._home_m, self.plan.terrain.ground_m(*self._home_m)
        east_m, north_m, up_m = np.add(airframe.position_m, home_m).tolist()
        return Fix(
            self.clock_s, east_m, north_m, up_m, attitudes.enu_from_ned(*airframe.angles_rad)
        )

    def _run_agent(self, searcher: Searcher) -> None:
        """What the agent node does."""
        now_s, limits = self.clock_s, Limits()
        if self.link_alive and (fix := self.link.new_pose()):
            searcher.on_pose(
                fix._replace(stamp_s=now_s + fix.stamp_s - self._ticks * TICK_S), now_s
            )
        if self.camera and self._ticks % FRAME_TICKS == 0:
            frame = Frame(
                round(now_s * 1e9), partial(self.camera, self.true_pose()), self.plan.optics
            )
            self._exposed.append((self._ticks + DELAY_TICKS, frame))
        while self._exposed and self._exposed[0][0] <= self._ticks:
            searcher.on_frame(self._exposed.popleft()[1], now_s, rendered=True)
        while self._asked:
            order, reply = self._asked.popleft()
            try:
                if order in ("start", "resume"):
                    getattr(searcher, order)(self._agent, lambda: self._brief, limits, now_s)
                else:
                    getattr(searcher, order)(now_s)
            except GeoExplorerError as error:
                reply(False, str(error))
            else:
                if searcher.sortie:
                    self.link.on_result(searcher.result())
                reply(True, "")
        searcher.moves_affordable = self.link.moves_affordable
        searcher.advance(now_s, lambda _: self.link.on_result(searcher.result()))
        if self._ticks % REPORT_TICKS == 0:
            self.link.on_health(searcher.health(limits, now_s))
            if target := searcher.target(limits, now_s):
                self.link.on_target(target)

    def _ask(self, order: str, reply: Reply) -> None:
        if self.searcher:
            self._asked.append((order, reply))
        else:
            reply(False, "the agent is not running; start it")

    def _hear(self, text: str) -> None:
        self.said.append(text)
        if self.searcher:
            self.searcher.note(text, self.clock_s)
