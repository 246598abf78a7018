"""The tool functions with their argument models."""
