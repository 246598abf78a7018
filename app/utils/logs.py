"""Logging to standard error: JSON lines, or console format if standard error is a terminal."""

import logging
import sys
import traceback

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

LIBRARY_LOGGERS = ("fastmcp", "uvicorn", "uvicorn.error")


def configure_logs(level: str) -> None:
    """Configure structlog at `level`. Libraries stay at `warning`, because their lower levels log field values."""
    renderer: Processor = (
        structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    )
    shared_processors: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _format_exception_info,
    ]
    structlog.configure(
        [*shared_processors, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(renderer, foreign_pre_chain=shared_processors))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for logger in map(logging.getLogger, LIBRARY_LOGGERS):
        logger.handlers.clear()
        logger.setLevel(logging.NOTSET)
        logger.propagate = True


def _format_exception_info(_logger: WrappedLogger, _level: str, event: EventDict) -> EventDict:
    """Replace `exc_info` with the exception's type and stack frames.

    The message is omitted, as it may contain a field value or a secret.
    """
    exc_info = event.pop("exc_info", None)
    error = exc_info[1] if isinstance(exc_info, tuple) else exc_info
    if isinstance(error, BaseException):
        frames = traceback.extract_tb(error.__traceback__)
        event["exception_type"] = type(error).__name__
        if isinstance(error, OSError):
            event["cause"] = error.strerror
        event["trace"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
    return event
