"""The scene codec: a scan as an octree of analog tiles, and a digital layout that locates them."""
