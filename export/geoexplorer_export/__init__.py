"""From checkpoints to a quantised, verified bundle."""
