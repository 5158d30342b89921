# The simulation's parameters, for sim.launch.py and `geoexplorer sim` alike. See docs/ros.md.
/**:
  ros__parameters:
    # Both nodes
    rows: 5
    cols: 5
    cell_size_m: 100.0
    budget: 10
    # The simulator
    protocol: uniform
    speed_cells_per_s: 5.0
    rate_hz: 20.0
