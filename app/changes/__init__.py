"""Converts the caller's input into a `Change` with all of its side effects, and checks it against the policy."""
