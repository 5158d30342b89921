# The aircraft's own settings, for onboard.launch.py. See docs/ros.md.
/**:
  ros__parameters:
    # The link
    address: /dev/ttyTHS1,921600
    start_channel: 0  # the transmitter's channel that starts and pauses a search; 0 for none
    # The agent
    backend: auto
    retry_s: 1.0
