"""The journal: what a search saw and did, a line at a time. docs/formats.md has the format."""
