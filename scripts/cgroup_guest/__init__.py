"""Runs a cluster in a qemu guest, whose cgroups it may change freely."""
