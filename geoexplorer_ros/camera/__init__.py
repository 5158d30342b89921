"""From what a camera driver sends to pictures."""
