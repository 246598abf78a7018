"""Rate limits. The counters are in the store, so that all replicas share them."""

from app.errors import RateLimitError
from app.settings import RateLimit
from app.storage import Scope, Store, try_consume_quota


async def consume_quota(store: Store, rate: RateLimit, subject: str, unit_label: str, amount: int = 1) -> None:
    """Consume `amount` of the quota of `subject`, or raise `RateLimitError`, whose message includes `unit_label`."""
    if retry_after_seconds := await try_consume_quota(
        store, Scope.build_rate_limit_key(subject), amount, rate.calls, rate.seconds
    ):
        raise RateLimitError(
            f"Too many {unit_label}: {rate.calls} in {rate.seconds} s. Try again in {retry_after_seconds} s.",
            retry_after=retry_after_seconds,
        )


async def restore_quota(store: Store, rate: RateLimit, subject: str) -> None:
    """Add one unit back to the quota of `subject`."""
    await store.increment_counter(Scope.build_rate_limit_key(subject), -1, rate.seconds)
