"""The Odoo client: RPC channels, the request pool, error translation and version differences."""

from app.odoo.connection import Connection, OdooInstance

__all__ = ["Connection", "OdooInstance"]
