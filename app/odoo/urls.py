"""URLs that open a record in Odoo's web client."""

from collections.abc import Callable

from app.odoo import Connection, rpc

MIN_VERSION_WITH_PATH_URLS = 18


async def get_public_url(odoo: Connection) -> str:
    """Return the base URL that Odoo uses in its emails.

    Only an administrator may read the `web.base.url` parameter, but any user may call `get_base_url` on a record.
    """

    async def fetch_base_url() -> str:
        return str(await rpc.call_read_method(odoo, "res.users", "get_base_url", [await odoo.get_uid()])).rstrip("/")

    return await odoo.get_cached_metadata("public_url", fetch_base_url)


async def get_record_url_builder(odoo: Connection, model: str, company_ids: list[int]) -> Callable[[int], str]:
    """Return a function that maps a record id of `model` to its URL. The URL has no token and requires sign-in."""
    base_url = await get_public_url(odoo)
    if (await odoo.get_server_info()).major >= MIN_VERSION_WITH_PATH_URLS:
        # Odoo 18 and later switch to the record's company automatically, so the URL omits `company_ids`.
        path = model if "." in model else f"m-{model}"
        return lambda record_id: f"{base_url}/odoo/{path}/{record_id}"
    company_parameter = f"&cids={','.join(map(str, company_ids))}" if len(company_ids) > 1 else ""
    return lambda record_id: f"{base_url}/web#model={model}&id={record_id}{company_parameter}"
