"""Places on the Earth: local frames, georeferenced rasters and geotags."""
