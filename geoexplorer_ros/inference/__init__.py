"""The model bundle, and running its graphs."""
