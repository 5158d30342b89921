"""GeoBridge: drone, satellite, ground and text encoders in one space."""
