"""Divides a load among several processes, so that the load generator is not the bottleneck."""
