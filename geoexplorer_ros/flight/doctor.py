"""The checks of `geoexplorer doctor`. Nothing here commands the aircraft."""

import shutil
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from geoexplorer_ros.agent import Agent
from geoexplorer_ros.camera.lens import Lens
from geoexplorer_ros.camera.rectify import Mount
from geoexplorer_ros.errors import GeoExplorerError
from geoexplorer_ros.flight import failsafes, preflight
from geoexplorer_ros.flight.frames import Optics
from geoexplorer_ros.flight.link import ASK_S, CHECK_S, TICK_S
from geoexplorer_ros.flight.mavlink.autopilot import Autopilot
from geoexplorer_ros.flight.mavlink.flavours import mavlink
from geoexplorer_ros.flight.mavlink.port import Port
from geoexplorer_ros.flight.sortie import Limits
from geoexplorer_ros.inference.backends import FALLBACK
from geoexplorer_ros.mission.brief import brief_of
from geoexplorer_ros.mission.plan import Plan, read_plan
from geoexplorer_ros.nodes.processes import require_rclpy

LISTEN_S = 3.0
MIN_FRAME_HZ, MIN_POSE_HZ, MIN_FREE_MB = 2.0, 8.0, 200
EARLIEST_YEAR = 2026  # a computer with no clock battery wakes up before this


class Check(NamedTuple):
    name: str
    passed: bool | None  # None: it could not be made
    detail: str


def examine(
    load: Callable[[], Agent], mission: Path | None, camera: str, address: str, output: Path
) -> Iterator[Check]:
    agent = plan = None
    try:
        agent = load()
        backend = agent.networks.backend.name
        yield Check("bundle and back end", FALLBACK not in backend, backend)
    except GeoExplorerError as error:
        yield Check("bundle and back end", False, str(error))
    try:
        if mission:
            plan = read_plan(mission)
            notes = brief_of(plan, agent).notes if agent else ()
            cells = f"{plan.layout.grid.open.sum()} cells, seen from {plan.height_m:.0f} m"
            yield Check("mission", True, "; ".join([cells, *notes]))
        else:
            yield Check("mission", None, "give --mission to check it, and the fence against it")
    except GeoExplorerError as error:
        yield Check("mission", False, str(error))
    existing = next(
        folder for folder in (output.resolve(), *output.resolve().parents) if folder.exists()
    )
    free_mb = shutil.disk_usage(existing).free // 10**6
    yield _check(
        "disk", f"{free_mb:,} MB free", free_mb < MIN_FREE_MB and "free some, for the journal"
    )
    unset = datetime.now().year < EARLIEST_YEAR
    yield _check(
        "clock",
        f"{datetime.now():%Y-%m-%d %H:%M}",
        unset and "set it, or journals will be misdated",
    )
    for name, checks in (("camera", _camera(camera, plan)), ("link", _link(address, plan))):
        try:
            yield from checks
        except GeoExplorerError as error:
            yield Check(name, False, str(error))


def _check(name: str, seen: str, remedy: str | bool | None) -> Check:
    return Check(name, not remedy, f"{seen}; {remedy}" if remedy else seen)


def _camera(namespace: str, plan: Plan | None) -> Iterator[Check]:
    require_rclpy()
    from geoexplorer_ros.nodes.probe import listen

    from_file = bool(plan and plan.mission.camera.calibration)
    optics = plan.optics if plan else Optics(Lens.ideal(5, 1920, 1080), Mount())
    heard = listen(namespace, optics, from_file, LISTEN_S)
    if not heard.publishers:
        remedy = "start its driver, give its namespace as --camera, and check ROS_DOMAIN_ID"
        yield _check(
            "camera", f"nothing publishes {namespace}/image_raw or its compressed form", remedy
        )
        return
    remedy = (
        "raise its rate"
        if heard.reliable
        else "make it reliable, or run: sysctl -w net.core.rmem_max=16777216"
    )
    seen = f"{heard.rate_hz:.1f} frames a second, {'reliable' if heard.reliable else 'best effort'}"
    yield _check("camera", seen, heard.rate_hz < MIN_FRAME_HZ and remedy)
    if heard.delays_s:
        late = not -0.05 < heard.delay_s < Limits.max_age_s / 2
        remedy = "have the driver stamp frames by this computer's clock, at the exposure"
        yield _check(
            "camera clock",
            f"frames arrive {heard.delay_s:.2f} s after their stamps",
            late and remedy,
        )
        source = "from the mission's file" if from_file else "from camera_info or the field of view"
        known = plan or heard.has_info
        yield Check(
            "calibration",
            not heard.fault if known else None,
            heard.fault
            if known and heard.fault
            else source
            if known
            else "give --mission to check it",
        )


def _link(address: str, plan: Plan | None) -> Iterator[Check]:
    if not address:
        yield Check(
            "link", None, "give --address, with the link node stopped, to check the autopilot"
        )
        return
    port = Port(address)
    autopilot = Autopilot(port)

    def wait(seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            autopilot.poll(time.monotonic())
            time.sleep(TICK_S)

    try:
        wait(LISTEN_S)
        if (telemetry := autopilot.telemetry) is None:
            remedy = "check the cable, the baud rate, and that the port is set to MAVLink 2"
            yield _check("link", port.failure or f"no heartbeat on {address}", remedy)
            return
        before, began_s = telemetry.counts[mavlink.MAVLINK_MSG_ID_ATTITUDE], time.monotonic()
        while time.monotonic() - began_s < CHECK_S and (
            missing := failsafes.unanswered(telemetry.flavour, telemetry.settings)
        ):
            autopilot.ask_for(missing)
            wait(2 * ASK_S)
        rate_hz = (telemetry.counts[mavlink.MAVLINK_MSG_ID_ATTITUDE] - before) / (
            time.monotonic() - began_s
        )
    finally:
        port.close()
    slow = rate_hz < MIN_POSE_HZ and "raise the baud rate, and keep ground stations off this port"
    yield _check(
        "link", f"{telemetry.flavour.name}, {rate_hz:.0f} poses a second", autopilot.doubt or slow
    )
    lost = telemetry.lost(time.monotonic()) or (telemetry.home is None and "it has no home")
    yield _check(
        "position",
        lost or "good",
        lost and "wait for a fix in the open; the fence is checked once there is one",
    )
    unknown = telemetry.battery is None
    yield _check(
        "battery",
        "unknown" if unknown else f"{telemetry.battery:.0%}",
        unknown and "set up its monitor",
    )
    faults = list(preflight.setting_faults(plan, telemetry))
    yield from (Check("failsafes", False, fault) for fault in faults)
    if not faults:
        yield Check("failsafes", True, "they would bring it down without this computer")
