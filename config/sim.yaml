# The simulations' parameters, for the launch files and `geoexplorer sim` alike. See docs/ros.md.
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
    # The renderer, with an autopilot
    frame_rate_hz: 5.0
    delay_s: 0.08
