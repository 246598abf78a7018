"""Verifies a user's Odoo credential, with rate limits so that one user's failures don't lock out other users."""

from contextlib import suppress

from app.auth import rate_limits
from app.auth.oauth import Grant
from app.caller import Credential
from app.errors import InvalidCredentialError, ServiceError
from app.odoo import OdooInstance
from app.odoo.metadata import fetch_user_profile
from app.settings import RateLimit
from app.storage import Store
from app.utils.units import MINUTE

# Odoo blocks the service's IP address after 5 or 10 consecutive failures, so one user's limit must be lower.
LOGIN_AND_ADDRESS_RATE_LIMIT = RateLimit(4, 15 * MINUTE)
LOGIN_RATE_LIMIT = RateLimit(12, 15 * MINUTE)
ADDRESS_RATE_LIMIT = RateLimit(30, 15 * MINUTE)


async def verify_credential(
    odoo: OdooInstance, store: Store, credential: Credential, address: str, service_credential: Credential | None
) -> Grant:
    """Verify `credential` with Odoo, and return a grant for it. `address` is the client's IP address.

    Each attempt consumes quota in advance, so that concurrent attempts can't exceed the limits. The quota is
    restored unless Odoo rejects the credential.
    """
    login = (credential.login or "").casefold()
    limits = {
        f"try:{login}\n{address}": LOGIN_AND_ADDRESS_RATE_LIMIT,
        f"login:{login}": LOGIN_RATE_LIMIT,
        f"from:{address}": ADDRESS_RATE_LIMIT,
    }
    subjects_to_restore = []
    try:
        for subject, rate in limits.items():
            await rate_limits.consume_quota(store, rate, subject, "failed sign-ins")
            subjects_to_restore.append(subject)
        channel = await odoo.verify_credential(credential)
        user = await fetch_user_profile(odoo.create_connection(credential), ["login"])
    except InvalidCredentialError:
        subjects_to_restore.clear()
        if service_credential:  # A successful sign-in from this IP address resets Odoo's failure count.
            with suppress(ServiceError):
                await odoo.get_channel(service_credential, expired=await odoo.get_channel(service_credential))
        raise
    finally:
        for subject in subjects_to_restore:
            await rate_limits.restore_quota(store, limits[subject], subject)
    return Grant(uid=channel.uid, login=user["login"], secret=credential.secret)
