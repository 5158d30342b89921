"""From a folder of images to checkpoints."""
