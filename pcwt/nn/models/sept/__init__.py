"""SEPT, a learned baseline."""
