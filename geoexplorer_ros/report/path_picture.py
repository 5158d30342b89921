"""A picture of one search: the area, the path over it, the goal and the agent's answer."""

import textwrap

from PIL import Image, ImageDraw, ImageFont

from geoexplorer_ros.search.grid import Position
from geoexplorer_ros.sim.outcome import Outcome

MAP_PX, PANEL_PX, MARGIN_PX = 800, 240, 16
PATH, TRUTH, ANSWER, PAPER = "#ffd640", "#4dd9ff", "#ff5c8a", "#15181c"


def draw_path(outcome: Outcome) -> Image.Image:
    episode, grid = outcome.episode, outcome.episode.grid
    cell_px = MAP_PX / max(grid.shape)
    width, height = round(grid.cols * cell_px), round(grid.rows * cell_px)
    page = Image.new("RGB", (width + PANEL_PX + 2 * MARGIN_PX, max(height, 480)), PAPER)
    page.paste(Image.fromarray(episode.scene.flown).resize((width, height)))
    pen = ImageDraw.Draw(page, "RGBA")

    def box(position: Position, radius_px: float) -> tuple[float, float, float, float]:
        x, y = position[1] * cell_px, position[0] * cell_px
        return x - radius_px, y - radius_px, x + radius_px, y + radius_px

    for row in range(grid.rows):
        for col in range(grid.cols):
            shade = None if grid.open[row, col] else "#000000a0"
            pen.rectangle(box((row + 0.5, col + 0.5), cell_px / 2), shade, "#ffffff40")
    centres = [(row + 0.5, col + 0.5) for row, col in outcome.path]
    pen.line([box(centre, 0)[:2] for centre in centres], PATH, max(2, int(cell_px / 30)), "curve")
    pen.ellipse(box(centres[0], max(4, cell_px / 14)), PATH)
    if episode.truth is not None:
        pen.rectangle(box(episode.truth, cell_px / 2), None, TRUTH, 3)
    pen.ellipse(box(outcome.position, max(6, cell_px / 8)), None, ANSWER, 4)

    left, font = width + MARGIN_PX, ImageFont.load_default(17)
    if pictures := [*(aerial.picture for aerial in episode.goal.aerials), *episode.goal.photos]:
        goal = Image.fromarray(pictures[0])
        goal.thumbnail((PANEL_PX, PANEL_PX))
        page.paste(goal, (left, 44))
    else:
        wrapped = textwrap.fill(" / ".join(episode.goal.texts), 26, max_lines=11)
        pen.multiline_text((left, 44), wrapped, "white", font)
    lines = [
        ("Path, from the dot", PATH),
        ("Found here" if outcome.found else "Not found; best guess", ANSWER),
        ("True place" if episode.truth else "", TRUTH),
        (f"{len(outcome.path) - 1} moves, confidence {outcome.confidence:.2f}", "white"),
        (episode.scene.name[:26], "white"),
    ]
    pen.text((left, MARGIN_PX), "Goal", "white", font)
    for number, (text, colour) in enumerate(lines):
        pen.text((left, PANEL_PX + 64 + 28 * number), text, colour, font)
    return page
