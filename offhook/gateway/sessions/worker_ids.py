"""The ids of a node's workers, and the URL paths that address one.

A session that sends DTMF continues on a new stream, which must reach the worker that runs it.
"""

import re
import uuid

WORKER_ROUTE_SUFFIX = "/worker/{worker_id}"
_WORKER_ID = re.compile(r"(?P<node_id>[0-9a-f]+)-(?P<index>[0-9]{1,2})-[0-9a-f]+")


def generate_worker_id(node_id: str, index: int) -> str:
    """The random part distinguishes a replacement from its predecessor, whose leases must lapse."""
    return f"{node_id}-{index}-{uuid.uuid4().hex[:8]}"


def parse_worker_index(worker_id: str, node_id: str) -> int | None:
    """Return None unless `worker_id` belongs to the node `node_id`."""
    match = _WORKER_ID.fullmatch(worker_id)
    return int(match["index"]) if match and match["node_id"] == node_id else None


def build_worker_path(owner_id: str | None) -> str:
    """Return the suffix of a media URL that addresses a lease's owner. It is empty for a node with one worker."""
    return WORKER_ROUTE_SUFFIX.format(worker_id=owner_id) if _WORKER_ID.fullmatch(owner_id or "") else ""
