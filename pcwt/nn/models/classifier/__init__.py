"""A small shape classifier, for scoring reconstructions by classification accuracy."""
