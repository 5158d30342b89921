"""MAVLink: the port, what an autopilot says, and what may be said to it."""
