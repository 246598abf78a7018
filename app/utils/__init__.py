"""General-purpose helpers: concurrency, caching, admission control, logging, metrics and units."""
