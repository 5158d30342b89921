"""A search in flight: places on the map, the aircraft's track and the mission's states."""
