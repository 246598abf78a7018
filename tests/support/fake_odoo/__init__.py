"""An in-memory Odoo 19 behind an `httpx` transport, for tests of the service's own logic.

The fake implements the JSON-2 API, without business logic, computed fields or onchanges. A test that depends on how
Odoo behaves belongs in tests/integration/.
"""

from tests.support.fake_odoo.transport import FakeOdoo

__all__ = ["FakeOdoo"]
