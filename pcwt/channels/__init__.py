"""Simulated channels and their equalizers. Nothing is imported here, so the CLI starts fast."""
