"""Point cloud geometry: neighbor search, sampling, normalization, normals and metrics."""
