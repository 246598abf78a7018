"""The operations that implement the data-changing tools. Each operation returns a `Plan`."""
