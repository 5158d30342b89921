"""The guard: whatever the policy prefers, a search stays legal and makes progress.

A cell that has been seen may be entered only along a shortest route from the last new cell to
an unseen one. So a search cannot oscillate, and with enough moves it sees every reachable cell.
"""

from collections.abc import Sequence

from geoexplorer_ros.search.grid import Cell, Grid

DETOUR = 3  # moves by which the unseen cell aimed for may be farther than the nearest one


class Guard:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._seen: set[Cell] = set()
        self._frontier: set[Cell] = set()
        self._routes: dict[Cell, int] = {}

    @property
    def exhausted(self) -> bool:
        """Whether every reachable cell has been seen."""
        return not self._frontier

    def visit(self, cell: Cell) -> None:
        if cell not in self._seen:
            self._seen.add(cell)
            self._frontier.discard(cell)
            self._frontier.update(c for _, c in self._grid.neighbours(cell) if c not in self._seen)
            self._routes = {}

    def move_to(self, cell: Cell) -> None:
        """After a jump, perhaps to a part of the grid that barred cells cut off from the rest."""
        reached, ring = {cell}, {cell}
        while ring:
            ring = {c for inner in ring for _, c in self._grid.neighbours(inner)} - reached
            reached |= ring
        beside = {c for seen in reached & self._seen for _, c in self._grid.neighbours(seen)}
        self._frontier, self._routes = beside - self._seen, {}

    def choose(self, cell: Cell, options: Sequence[tuple[int, Cell]]) -> int:
        """The first of `options`, legal moves in order of preference, that makes progress."""
        for move, target in options:
            if target not in self._seen:
                return move
            self._routes = self._routes or self._find_routes(cell)
            if self._routes.get(target) == self._routes[cell] + 1:
                return move
        raise AssertionError("a frontier remains, so some move must lead to it")

    def _find_routes(self, origin: Cell) -> dict[Cell, int]:
        """The cells on shortest routes to near unseen cells, each with its distance."""
        rings, reached, spare = [{origin}], {origin}, None
        while rings[-1] and spare != 0:
            ring = {c for cell in rings[-1] & self._seen for _, c in self._grid.neighbours(cell)}
            rings.append(ring - reached)
            reached |= ring
            if spare is not None:
                spare -= 1
            elif ring - self._seen:
                spare = DETOUR
        routes: dict[Cell, int] = {}
        for distance in reversed(range(len(rings))):
            for cell in rings[distance]:
                onward = (routes.get(c) == distance + 1 for _, c in self._grid.neighbours(cell))
                if cell not in self._seen or any(onward):
                    routes[cell] = distance
        return routes
