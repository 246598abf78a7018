"""Constants for durations in seconds and sizes in bytes."""

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

MIB = 1024 * 1024
GIB = 1024 * MIB
