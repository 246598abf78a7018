"""Prometheus metrics. No label value comes from caller input, so label cardinality is bounded."""

from prometheus_client import Counter, Gauge, Histogram

DURATION_BUCKETS_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)

CALLS = Counter("mcp_calls", "Calls, by tool and outcome: ok or an error code", ["tool", "outcome"])
CALL_SECONDS = Histogram("mcp_call_seconds", "Duration of a call", ["tool"], buckets=DURATION_BUCKETS_SECONDS)
ODOO_REQUEST_SECONDS = Histogram(
    "odoo_request_seconds", "Duration of a request to Odoo", buckets=DURATION_BUCKETS_SECONDS
)
POOL_ACTIVE_REQUESTS = Gauge("odoo_pool_busy", "Requests in flight to Odoo")
POOL_WAITING_REQUESTS = Gauge("odoo_pool_waiting", "Requests waiting for a slot in the pool")
POOL_REJECTIONS = Counter("odoo_pool_refused", "Requests rejected because the pool stayed full")
