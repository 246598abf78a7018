"""Read operations: domains, searches, reads, aggregation, discovery and the change feed."""
