"""Burst framing, pulse shaping, synchronization and the modem."""
