"""The model interface, its registry and serialization, and one package for each model."""
