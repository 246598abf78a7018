"""The validation of one domain condition."""

import pytest

from app.errors import InvalidInputError
from app.queries.domains import check_domain
from app.schema.fields import load_model
from tests.support.models import run_with_models


@pytest.mark.parametrize("operator", ["child_of", "parent_of"])
@pytest.mark.parametrize("value", [[], False, "2027-07-15", "2027-07-15T12:00:00Z"])
def test_hierarchy_operator_on_a_datetime_is_invalid_input(operator, value):
    async def check_condition(ctx):
        return await check_domain(ctx, await load_model(ctx, "shop.order"), [["moment", operator, value]])

    with pytest.raises(InvalidInputError, match="needs a relation"):
        run_with_models(check_condition)
