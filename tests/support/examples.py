"""Extracts the example from a tool's description."""

import json


def parse_example(description):
    """Return the JSON that follows `Example: ` in `description`."""
    _, example = description.split("Example: ")
    return json.loads(example)
