"""Records the raw values before and after a change, and builds the inverse change from these values."""
