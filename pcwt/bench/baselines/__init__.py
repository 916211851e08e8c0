"""The classical baselines, each a `pcwt.bench.method.Method`."""
