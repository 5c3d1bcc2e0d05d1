"""Each workload runs one sample in a Trial and returns its figures, named as in metrics.py."""
