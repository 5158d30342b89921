"""Flight scenarios: the agent, the link and a simulated autopilot, over MAVLink in lockstep."""

import errno
import math
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
from missions import CELL_M, CENTRE, box, write_mission, write_polygon, write_terrain

from geoexplorer_ros.evaluation.flights import setpoints_m
from geoexplorer_ros.flight.link import Phase, Rules
from geoexplorer_ros.flight.mavlink.flavours import mavlink
from geoexplorer_ros.flight.reports import State
from geoexplorer_ros.geo.attitudes import heading_deg
from geoexplorer_ros.geo.frames import LatLon, LocalFrame
from geoexplorer_ros.geo.orthophoto import Orthophoto
from geoexplorer_ros.journal.folders import RunFolder
from geoexplorer_ros.journal.reader import read_journal
from geoexplorer_ros.mission.plan import read_plan
from geoexplorer_ros.report.story import Story
from geoexplorer_ros.sim.flight_modes import PILOTED
from geoexplorer_ros.sim.lockstep import Lockstep

both = pytest.mark.parametrize("flavour", ["px4", "ardupilot"])
SETPOINT = "SET_POSITION_TARGET_GLOBAL_INT"


class Flight(Lockstep):
    @property
    def modes(self):
        return self.aircraft.modes

    @property
    def mode(self):
        flavour = self.modes.flavour
        names = {flavour.ours: "ours", flavour.hold: "hold", flavour.home: "return"}
        return names.get(self.modes.mode, "land" if self.modes.mode == flavour.land else "piloted")

    def under_way(self):
        assert self.order("start") == (True, "taking control")
        self.run(30, until=lambda: len(self.searcher.sortie.path) > 2)
        self.run(1)
        assert self.mode == "ours" and self.link.phase is Phase.FLYING
        return self

    def commands_after(self, time_s):
        return [
            message
            for at_s, message in self.aircraft.heard
            if at_s > time_s
            and (
                message.get_type() == SETPOINT
                or getattr(message, "command", 0) == mavlink.MAV_CMD_DO_SET_MODE
            )
        ]

    def told(self, words):
        """Whether the pilot's ground station has shown them."""
        self.run(0.1)
        texts = (m.text for _, m in self.aircraft.heard if m.get_type() == "STATUSTEXT")
        return words in " ".join(texts)

    def error_m(self, cell=(0, 4)):
        result = self.searcher.result()
        assert result.state is State.FOUND, self.said
        truth = self.plan.frame.to_earth(*self.plan.layout.centre(cell))
        return LocalFrame(truth).distance_m(LatLon(result.estimate["lat"], result.estimate["lon"]))


@pytest.fixture
def hover(agent, scene, tmp_path):
    def make(flavour="px4", rules=None, start=(4, 0), **mission):
        plan = read_plan(write_mission(tmp_path, scene, **mission))
        ground, folder = Orthophoto(scene.flown, "area", plan.layout), RunFolder(tmp_path / "runs")
        flight = Flight(agent, plan, ground, folder, start, flavour, seed=1, rules=rules)
        flight.run(3)
        return flight

    return make


@both
def test_a_mission_is_flown_reported_and_ends_in_a_hold(hover, flavour):
    flight = hover(flavour).under_way()
    flight.fly()
    place = flight.searcher.result().estimate
    assert flight.error_m() < min(place["radius_m"], CELL_M / 4) and flight.mode == "hold"
    assert flight.told("Search move 2") and flight.told(
        f"FOUND {place['lat']:.6f}, {place['lon']:.6f}"
    )
    sent = {m.command for _, m in flight.aircraft.heard if m.get_type() == "COMMAND_LONG"}
    assert sent == {mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, mavlink.MAV_CMD_DO_SET_MODE}  # no arming
    # Steady, speed-limited position setpoints, each with no velocity that could persist.
    heard = [(t, m) for t, m in flight.aircraft.heard if m.get_type() == SETPOINT]
    gaps_s, steps_m = np.diff([t for t, _ in heard]), np.diff(setpoints_m(flight), axis=0)
    assert gaps_s.max() < 0.05 and (np.hypot(*steps_m.T[:2]) / gaps_s).max() < 8.5
    assert {(m.type_mask, m.coordinate_frame) for _, m in heard} == {(2552, 6)}


@pytest.mark.parametrize(
    "centre", ["-33.9, 151.2", "-16.8, 179.9999", "60.1, 6.0", "-54.8, -68.3", "78.2, 15.6"]
)
def test_it_is_right_anywhere_on_earth(hover, centre):
    flight = hover(area={"centre": centre, "size_m": 100}, start=(2, 2))
    assert flight.order("start")[0]
    flight.fly()
    assert flight.error_m() < CELL_M / 4


@pytest.mark.parametrize("camera", [{"yaw_deg": 90, "pitch_deg": 4}, {"mount": "gimbal"}])
def test_other_mounts(hover, camera):
    flight = hover(camera={"field_of_view_deg": 80, "size_px": [640, 480], **camera}, start=(2, 2))
    assert flight.order("start")[0]
    flight.fly()
    assert flight.error_m() < CELL_M / 4 and not flight.searcher.cells_missed


@both
def test_the_pose_is_east_north_up_and_above_home(hover, flavour):
    flight = hover(flavour)
    ours, true = flight.link.pose(), flight.true_pose()
    assert math.dist(ours[1:4], true[1:4]) < 3 and abs(ours.up_m - 42) < 1
    yaw_deg = math.degrees(flight.modes.airframe.angles_rad[2])
    assert abs(math.remainder(heading_deg(ours.attitude) - yaw_deg, 360)) < 6


@both
def test_nothing_is_commanded_before_an_explicit_start(hover, flavour):
    flight = hover(flavour)
    flight.link.on_target((0.0, 0.0, 42.0))
    flight.run(5)
    assert not flight.commands_after(0) and flight.mode == "hold"


def setting(name, value):
    return lambda flight: flight.modes.settings.update({name: value})


def state(name, value):
    return lambda flight: setattr(flight.modes, name, value)


def moved_to(*position_m):
    def move(flight):
        flight.modes.airframe.position_m[:] = position_m
        flight.modes.switch(PILOTED[flight.modes.flavour])
        flight.run(11)  # for the jump to be forgotten

    return move


@pytest.mark.parametrize(
    ("flavour", "fault", "words"),
    [
        ("px4", state("armed", False), "not airborne"),
        ("px4", state("has_position", False), "lost its position"),
        ("px4", lambda f: f.modes.switch(f.modes.flavour.land), "the mode is Land"),
        ("px4", setting("COM_OBL_RC_ACT", 0), "COM_OBL_RC_ACT is 0; set it to 3"),
        ("px4", setting("COM_OF_LOSS_T", 30.0), "COM_OF_LOSS_T"),
        ("px4", setting("COM_RC_OVERRIDE", 1), "sticks cannot take over"),
        ("px4", setting("COM_LOW_BAT_ACT", 0), "COM_LOW_BAT_ACT"),
        ("px4", setting("GF_ACTION", 1), "GF_ACTION"),
        ("px4", setting("GF_MAX_HOR_DIST", 0.0), "GF_MAX_HOR_DIST"),
        ("px4", setting("GF_MAX_HOR_DIST", 60.0), "GF_MAX_HOR_DIST above 118"),
        ("px4", setting("RTL_RETURN_ALT", 300.0), "RTL_RETURN_ALT is 300"),
        ("px4", lambda f: f.modes.settings.pop("RTL_TYPE"), "did not give RTL_TYPE"),
        ("px4", setting("COM_RC_IN_MODE", 4), "sticks are disabled"),
        (
            "px4",
            lambda f: f.modes.settings.update(RTL_RETURN_ALT=99.0, GF_MAX_VER_DIST=60.0),
            "above the fence",
        ),
        ("ardupilot", setting("FS_EKF_THRESH", 0.0), "FS_EKF_THRESH"),
        ("ardupilot", setting("BATT_FS_LOW_ACT", 0), "BATT_FS_LOW_ACT"),
        ("ardupilot", setting("BATT_LOW_VOLT", 0.0), "no threshold"),
        ("ardupilot", setting("FENCE_ENABLE", 0), "FENCE_ENABLE"),
        ("ardupilot", setting("FENCE_TYPE", 6), "FENCE_ALT_MAX"),
        ("ardupilot", setting("FS_THR_ENABLE", 0), "FS_THR_ENABLE"),
        ("ardupilot", lambda f: setattr(f.aircraft, "knows_charge", False), "charge is unknown"),
        (
            "ardupilot",
            lambda f: setattr(f.modes.airframe, "charge", 0.27),
            "only enough for the way",
        ),
        ("ardupilot", lambda f: setattr(f.aircraft, "admits_simulation", False), "are rendered"),
        ("px4", lambda f: setattr(f.aircraft, "admits_simulation", False), "are rendered"),
        ("px4", moved_to(-30, 0, 42), "not over an open cell"),
        ("px4", moved_to(0, 0, 8), "climb above 15"),
        ("px4", moved_to(0, 0, 130), "descend below 120"),
        ("px4", lambda f: setattr(f, "camera", None), "no camera frames"),
        ("px4", lambda f: setattr(f, "searcher", None), "agent is not running"),
        ("px4", lambda f: setattr(f.wire, "cut", True), "no autopilot is heard"),
    ],
)
def test_a_start_is_refused_with_its_reason(hover, flavour, fault, words):
    flight = hover(flavour)
    fault(flight)
    flight.run(5.5)
    accepted, reason = flight.order("start")
    flight.run(2)
    assert not accepted and words in reason and not flight.commands_after(0)


def test_newer_names_of_settings_are_read(hover):
    flight = hover()
    del flight.modes.settings["COM_RC_OVERRIDE"]
    flight.modes.settings["MAN_OVERRIDE_SPD"] = -1.0
    assert "MAN_OVERRIDE_SPD" in flight.order("start")[1]
    flight.modes.settings["MAN_OVERRIDE_SPD"] = 1.0
    assert flight.order("start")[0]


def test_swapped_coordinates_are_caught_at_the_start(hover):
    flight = hover(area={"centre": "8.5, 47.4", "size_m": 100})
    flight.aircraft.frame = LocalFrame(LatLon(47.4, 8.5))
    flight.run(11)
    assert "look swapped" in flight.order("start")[1]


def test_the_operator_may_let_rendered_frames_steer(hover):
    flight = hover(rules=Rules(rendered_frames_may_steer=True))
    flight.aircraft.admits_simulation = False
    flight.run(1)
    flight.under_way()


def test_no_leg_and_no_way_home_crosses_a_no_fly_zone(hover, tmp_path):
    zone = write_polygon(tmp_path / "zone.geojson", box(-8, -8, 8, 8))
    flight = hover(no_fly=zone)
    assert "crosses a no-fly zone" in flight.order("start")[1]
    flight = hover(no_fly=zone, home=str(LocalFrame(CENTRE).to_earth(-40, -40)), goal_cell=(4, 4))
    flight.aircraft.lists[mavlink.MAV_MISSION_TYPE_RALLY] = 1
    assert "rally" in flight.order("start")[1]
    flight.aircraft.lists[mavlink.MAV_MISSION_TYPE_RALLY] = 0
    flight.under_way().fly()
    route = shapely.LineString(setpoints_m(flight)[:, :2])
    assert flight.error_m((4, 4)) < CELL_M / 4 and not route.intersects(
        shapely.box(-10, -10, 10, 10)
    )
    assert not flight.plan.layout.grid.open[0, 4]  # it lies behind the zone


@both
def test_the_pilot_takes_over_and_it_stays_out_until_a_resume(hover, flavour):
    flight = hover(flavour).under_way()
    if flavour == "px4":
        flight.modes.move_sticks()
    else:
        flight.modes.switch(PILOTED[flight.modes.flavour])
    taken_s = flight.modes.time_s
    flight.run(5)
    assert flight.mode == "piloted" and not flight.commands_after(taken_s + 0.3)
    assert flight.searcher.sortie.state is State.PAUSED and flight.told("has let go")
    if flavour == "ardupilot":  # even back in Guided
        flight.modes.switch(flight.modes.flavour.ours)
        flight.run(3)
        assert not flight.commands_after(taken_s + 0.3)
    assert flight.order("resume")[0]
    flight.run(1)
    flight.fly()
    assert flight.error_m() < CELL_M / 4


def test_a_change_of_mode_while_it_takes_control_is_not_overridden(hover):
    flight = hover()
    assert flight.order("start")[0]
    flight.run(0.5)
    flight.modes.switch(flight.modes.flavour.land)
    flight.run(3)
    assert flight.mode == "land" and flight.link.phase is Phase.STANDBY


def test_a_failsafe_of_the_autopilot_is_left_alone(hover):
    flight = hover().under_way()
    flight.modes.settings["GF_MAX_VER_DIST"], breached_s = 10.0, flight.modes.time_s
    flight.run(3)
    assert flight.mode == "return" and not flight.commands_after(breached_s + 0.3)


@both
@pytest.mark.parametrize(
    ("part", "words"),
    [("camera", "Holding: no camera frames"), ("searcher", "the agent is silent")],
)
def test_without_camera_or_agent_it_holds_says_why_and_returns(hover, flavour, part, words):
    flight = hover(flavour, limits={"hold_s": 8}).under_way()
    setattr(flight, part, None)
    flight.run(7)
    held_m = setpoints_m(flight)[-1]
    flight.run(1)
    assert (
        flight.mode == "ours" and flight.told(words) and (setpoints_m(flight)[-1] == held_m).all()
    )
    flight.fly(10)
    assert flight.mode == "return" and flight.link.phase is Phase.STANDBY


def test_a_camera_that_comes_back_in_time_lets_the_search_go_on(hover):
    flight = hover(limits={"hold_s": 60}).under_way()
    camera, flight.camera = flight.camera, None
    flight.run(30)
    flight.camera = camera
    flight.fly()
    assert flight.told("Search goes on") and flight.error_m() < CELL_M / 4


def test_a_camera_that_hangs_on_one_picture_ends_in_a_return(hover):
    flight = hover(limits={"hold_s": 2}).under_way()
    picture = flight.camera(flight.true_pose())
    flight.camera = lambda fix: picture
    flight.fly(40)
    assert flight.mode == "return" and flight.told("the camera repeats")


@pytest.mark.parametrize("spoil", ["blur", "glare", "water"])
def test_poor_frames_count_as_not_seen_and_do_not_stall_it(hover, spoil):
    flight = hover(limits={"budget": 3})
    camera = flight.camera
    flight.camera = {
        "blur": lambda fix: cv2.GaussianBlur(camera(fix), (0, 0), 12),
        "glare": lambda fix: cv2.multiply(camera(fix), (6, 6, 6, 0)),
        "water": lambda fix: np.full((480, 640, 3), (40, 70, 90), np.uint8),
    }[spoil]
    assert flight.order("start")[0]
    flight.fly(60)
    steps = read_journal(flight.searcher.journal.path).steps
    assert flight.searcher.sortie.state is State.NOT_FOUND and flight.mode == "hold"
    assert [step.tile for step in steps] == [None] * 4 and flight.told("Not found")


@both
@pytest.mark.parametrize("fault", ["lost", "jump"])
def test_without_a_position_it_stops_commanding(hover, flavour, fault):
    flight = hover(flavour).under_way()
    if fault == "lost":
        flight.modes.has_position = False
    else:
        flight.modes.airframe.jump_m[:] = 40, 0, 0
    failed_s, steps = flight.modes.time_s, len(flight.searcher.sortie.path)
    flight.run(6)
    assert not flight.commands_after(failed_s + 0.3) and len(flight.searcher.sortie.path) == steps


@both
@pytest.mark.parametrize("fault", ["computer", "wire"])
def test_with_the_link_dead_the_autopilot_brings_it_down(hover, flavour, fault):
    flight = hover(flavour).under_way()
    flight.link_alive, flight.wire.cut, flight.camera = fault == "wire", True, None
    flight.run(5)
    flight.wire.cut, back_s = False, flight.modes.time_s
    flight.modes.airframe.charge = 0.125  # ArduCopter hovers until its battery failsafe
    flight.run(120, until=lambda: not flight.modes.armed)
    assert not flight.modes.armed and np.hypot(*flight.modes.airframe.position_m[:2]) < 5
    assert not flight.commands_after(back_s)


@pytest.mark.parametrize("target", [(500.0, 0.0, 42.0), (math.nan, 0.0, 42.0)])
def test_a_target_outside_the_fence_is_not_followed(hover, target):
    flight = hover(limits={"hold_s": 3}).under_way()
    flight.searcher.target = lambda *_: target
    flight.fly(10)
    assert flight.mode == "return" and np.abs(setpoints_m(flight)[:, :2]).max() < 50


@pytest.mark.parametrize(("up_m", "limit_m"), [(900.0, 58), (-50.0, 17)])
def test_the_ceiling_and_the_clearance_hold_whatever_is_asked(hover, up_m, limit_m):
    flight = hover(limits={"ceiling_m": 60}).under_way()
    flight.searcher.target = lambda *_: (-30.0, -30.0, up_m)
    flight.run(22)
    heights_m = setpoints_m(flight)[:, 2]
    assert (
        heights_m[-1] == pytest.approx(limit_m) and 17 <= heights_m.min() <= heights_m.max() <= 58
    )


def test_a_far_target_is_approached_and_not_dashed_at(hover):
    flight = hover().under_way()
    flight.searcher.target = lambda *_: (45.0, 45.0, 42.0)
    flight.modes.airframe.fly = lambda *_: flight.modes.airframe.velocity.fill(0)  # it is stuck
    flight.run(10)
    assert math.dist(setpoints_m(flight)[-1], flight.link.pose()[1:4]) < 13
    flight.fly(30)
    assert flight.told("no headway")


def test_heights_follow_the_terrain_with_clearance_on_every_leg(hover, tmp_path):
    def hillside(east, north):  # with a wall between two columns of cells
        return 700 + 0.3 * north + 40 * (np.abs(east - 10) < 2)

    flight = hover(
        ground=write_terrain(tmp_path / "dem.tif", hillside), limits={"speed_m_per_s": 2}
    )
    assert flight.order("start")[0]
    least_m = math.inf
    while flight.link.phase is not Phase.STANDBY:
        flight.run(0.2)
        pose = flight.true_pose()
        least_m = min(least_m, pose.up_m - hillside(pose.east_m, pose.north_m))
    assert flight.error_m() < CELL_M / 3 and 15 < least_m < 25
    assert flight.true_pose().up_m == pytest.approx(700 + 0.3 * 40 + 42, abs=2)


def test_the_way_home_must_clear_the_terrain_and_the_heights_must_agree(hover, tmp_path):
    ridge = write_terrain(
        tmp_path / "dem.tif", lambda east, north: 700 + 80 * (abs(east + 100) < 9)
    )
    flight = hover(ground=ridge, home=str(LocalFrame(CENTRE).to_earth(-150, 0)))
    assert "RTL_RETURN_ALT is 42; set it from 96" in flight.order("start")[1]
    flight.aircraft.home_above_sea_m /= 3.28
    flight.run(2)
    assert "in metres above sea level" in flight.order("start")[1]


def test_a_rangefinder_below_the_clearance_stops_the_search(hover):
    flight = hover().under_way()
    flight.aircraft.range_m = 0  # out of its reach
    flight.run(1)
    assert flight.mode == "ours"
    flight.aircraft.range_m = 11
    flight.run(1)
    assert flight.mode == "hold" and flight.told("only 11 m below")


def test_moving_home_stops_the_search(hover):
    flight = hover().under_way()
    flight.aircraft.home_above_sea_m += 20
    flight.run(2)
    assert flight.mode == "hold" and flight.told("home has moved")


@pytest.mark.parametrize(("afterwards", "mode"), [("hold", "hold"), ("return", "return")])
@pytest.mark.parametrize("ending", ["abort", "budget"])
def test_after_the_search_it_holds_or_returns(hover, afterwards, mode, ending):
    flight = hover(afterwards=afterwards, limits={"budget": 3}).under_way()
    assert ending == "budget" or flight.order("abort")[0]
    flight.fly(30)
    assert flight.mode == mode and not flight.order("resume")[0]


def test_the_battery_sends_it_home_and_a_new_one_carries_the_search_on(hover):
    first = hover().under_way()
    plenty, first.modes.airframe.charge = first.link.moves_affordable, 0.32
    first.run(1)
    assert 0 < first.searcher.sortie.search.moves_affordable < 10 < plenty
    first.modes.airframe.charge = 0.28
    first.fly(10)
    assert first.mode == "return" and first.told("battery is needed for the way home")
    before = read_journal(first.searcher.journal.path).steps

    second = hover(start=(4, 4))  # the computer was switched off, and starts anew
    second.run(5)
    assert not second.commands_after(0) and second.order("resume")[0]
    second.fly()
    after = read_journal(second.searcher.journal.path).steps
    assert after[: len(before)] == before and after[len(before)].cell == (4, 4)
    assert second.error_m() < CELL_M / 4 and not hover().order("resume")[0]


def test_a_killed_agent_goes_on_from_its_journal_only_when_told(hover):
    flight = hover().under_way()
    path = flight.searcher.journal.path
    path.write_bytes(path.read_bytes() + b'{"kind":"step","ti')
    flight.restart_agent()
    flight.run(5)
    assert flight.link.holding and flight.searcher.sortie is None
    assert flight.order("pause")[0]
    flight.run(2)
    assert flight.order("resume")[0]
    flight.fly()
    cells = [step.cell for step in read_journal(flight.searcher.journal.path).steps]
    assert flight.error_m() < CELL_M / 4 and len(set(cells)) == len(cells) and cells[0] == (4, 0)


def test_a_full_disk_loses_nothing_and_is_told(hover, monkeypatch):
    flight, real_open = hover().under_way(), Path.open

    def full(path, mode="r", *more, **options):
        if mode == "ab":
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_open(path, mode, *more, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", full)
        flight.fly()
        assert flight.error_m() < CELL_M / 4 and flight.told("No space left")
        flight.run(4)
        assert "free some space" in flight.order("start")[1]
    flight.searcher.note("there is room again", flight.clock_s)
    assert read_journal(flight.searcher.journal.path).outcome == "found"


@pytest.mark.parametrize("clock", ["ours", "the autopilot's"])
def test_time_running_backwards(hover, clock):
    flight = hover().under_way()
    if clock == "ours":
        flight.clock_s -= 3600
    else:
        flight.aircraft.boot_s = flight.modes.time_s
    flight.fly(120)
    assert flight.error_m() < CELL_M / 4


def test_nan_in_the_attitude_never_reaches_a_setpoint(hover):
    flight = hover(limits={"hold_s": 2}).under_way()
    airframe, steps = flight.modes.airframe, len(flight.searcher.sortie.path)
    airframe._bias_rad[0] = math.nan
    flight.fly(20)
    assert np.isfinite(setpoints_m(flight)).all() and len(flight.searcher.sortie.path) == steps
    assert flight.mode == "return" and flight.told("no pose")


def test_the_transmitters_switch_starts_pauses_and_resumes(hover):
    flight = hover(rules=Rules(start_channel=7))

    def switch(pulse_us, seconds=3):
        flight.aircraft.channels = [1500] * 6 + [pulse_us] if pulse_us else []
        flight.run(seconds)
        return flight.mode

    assert switch(2000) == "hold"  # it was up before anyone looked
    assert [switch(1000), switch(None), switch(2000)] == ["hold"] * 3  # the signal came back
    assert [switch(1000), switch(2000, 6), switch(1000)] == ["hold", "ours", "hold"]
    sortie = flight.searcher.sortie
    assert switch(2000) == "ours" and flight.searcher.sortie is sortie


def test_a_ground_station_starts_and_aborts(hover):
    flight = hover("ardupilot")
    station = mavlink.MAVLink(None, 255, 190)

    def send(number, component=191):
        command = station.command_long_encode(1, component, 31010, 0, number, 0, 0, 0, 0, 0, 0)
        flight.wire.incoming.extend(command.pack(station))
        flight.run(3)
        return flight.mode

    assert [send(1, component=100), send(9), send(1), send(4)] == ["hold", "hold", "ours", "hold"]
    answers = [m.result for _, m in flight.aircraft.heard if m.get_type() == "COMMAND_ACK"]
    assert answers == [mavlink.MAV_RESULT_DENIED, *[mavlink.MAV_RESULT_ACCEPTED] * 2]


def test_a_second_aircraft_on_the_link_is_not_guessed_between(hover):
    flight, other = hover(), mavlink.MAVLink(None, 2, 1)
    flight.wire.incoming.extend(other.heartbeat_encode(2, 12, 0, 0, 4).pack(other) + b"noise\xfd")
    flight.run(1)
    assert "set system_id" in flight.order("start")[1]


def test_a_low_start_must_still_clear_the_ridge_on_the_way_home(hover, tmp_path):
    ridge = write_terrain(
        tmp_path / "dem.tif", lambda east, north: 700 + 20 * (abs(east + 100) < 9)
    )
    flight = hover(ground=ridge, home=str(LocalFrame(CENTRE).to_earth(-150, 0)))
    flight.modes.settings |= {"RTL_RETURN_ALT": 20.0, "RTL_CONE_ANG": 45}
    moved_to(110, -40, 20)(flight)
    reason = flight.order("start")[1]
    assert "RTL_RETURN_ALT is 20; set it from 36" in reason and "RTL_CONE_ANG" in reason


def test_no_start_while_the_aircraft_is_moving(hover):
    flight = hover()
    flight.modes.airframe.velocity[:] = 6, 0, 0
    flight.run(0.3)
    assert "stop it first" in flight.order("start")[1]


def test_an_abort_reaches_an_agent_that_was_down(hover):
    flight = hover().under_way()
    flight.searcher = None
    assert flight.order("abort")[0]
    flight.run(2)
    flight.restart_agent()
    flight.run(2)
    assert not flight.order("resume")[0] and not hover().order("resume")[0]


def test_a_simulations_journal_is_marked_and_never_resumed_with_real_frames(hover):
    flight = hover().under_way()
    assert Story.of(read_journal(flight.searcher.journal.path)).title.startswith("SIMULATED")
    flight = hover()
    flight.restart_agent()
    real = flight.searcher.on_frame
    flight.searcher.on_frame = lambda frame, now_s, rendered: real(frame, now_s)
    flight.run(2)
    assert "no unfinished search" in flight.order("resume")[1]
