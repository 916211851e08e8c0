"""The tile model, which sends one octree node of a scan."""
