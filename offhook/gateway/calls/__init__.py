"""A call's state across its sessions and across nodes."""
