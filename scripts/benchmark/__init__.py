"""Workloads that measure Bidwell through its real binaries, and their comparison with peers."""
