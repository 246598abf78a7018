"""The state of one call: an immutable context for reads, and a unit of work for writes."""
