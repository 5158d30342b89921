"""The replayed world: areas, their views and missions over them."""
