"""Training tiles: random cubes cropped from scans, and from scenes built from meshes."""
