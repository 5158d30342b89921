"""Images as training material."""
