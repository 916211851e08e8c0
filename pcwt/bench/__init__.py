"""The sweep over n and SNR, its score cache and the baselines."""
