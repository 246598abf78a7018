"""Run SQL over Odoo records and files. Tables are written to a temporary directory, and a subprocess queries them."""
