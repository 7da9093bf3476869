"""The chaos run: see docs/chaos.md."""
