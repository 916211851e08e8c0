"""Error-correcting codes and the entropy coding of octrees."""
