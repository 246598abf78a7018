"""Authentication and rate limits: bearer tokens, OAuth, and Odoo API keys."""
