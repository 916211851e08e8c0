"""The default model: a voxel encoder, an orthogonal projection and cell folding."""
