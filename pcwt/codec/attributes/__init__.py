"""The attribute codec: color or intensity as 2D cosine series on boxes."""
