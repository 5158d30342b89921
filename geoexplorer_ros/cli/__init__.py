"""The geoexplorer command. Each verb imports what it needs when it runs."""
