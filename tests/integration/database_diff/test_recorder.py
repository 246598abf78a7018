"""The recorder that the other tests of this package rely on."""

from contextlib import closing

import pytest

from tests.support.database_diff import PsqlSession, RelationField
from tests.support.odoo import OdooRpcError, make_unique_name


def test_diff_has_the_old_and_new_values_of_each_changed_row(odoo, recorder):
    updated, deleted = odoo.create_partner(city="Milan"), odoo.create_partner(city="Turin")
    with recorder.record() as diff:
        odoo("res.partner", "write", [updated], {"city": "Pisa"})
        odoo("res.partner", "write", [updated], {"city": "Forlì\n'\"\\"})
        odoo("res.partner", "unlink", [deleted])
        created = odoo.create_partner(city="Bari")
    assert [
        (change.action, change.record_id, change.changed_values["city"]) for change in diff.select("res.partner")
    ] == [
        ("write", updated, ("Milan", "Forlì\n'\"\\")),
        ("unlink", deleted, ("Turin", None)),
        ("create", created, (None, "Bari")),
    ]


def test_diff_has_many2many_rows_and_cascaded_deletions(odoo, recorder):
    tag = odoo.create("res.partner.category", name=make_unique_name())
    partner = odoo.create_partner(category_id=[[4, tag]])
    with recorder.record() as diff:
        odoo("res.partner.category", "unlink", [tag])
    [link] = [change for change in diff if change.table.relation_fields]
    assert (link.action, link.row) == ("unlink", {"partner_id": partner, "category_id": tag})
    assert RelationField("res.partner", "category_id", "partner_id", "category_id") in link.table.relation_fields


def test_diff_omits_restored_values_and_rolled_back_transactions(odoo, recorder):
    tag = odoo.create("res.partner.category", name=make_unique_name(), color=1)
    with recorder.record() as diff:
        with odoo.override_values("res.partner.category", tag, color=2):
            odoo("res.partner.category", "unlink", [odoo.create("res.partner.category", name="Temporary")])
        with pytest.raises(OdooRpcError):
            odoo("res.partner.category", "write", [tag], {"color": 3, "parent_id": tag})
        odoo.sign_in()
    assert diff == []


def test_transaction_belongs_to_the_diff_in_which_it_commits(odoo, recorder):
    tag = odoo.create("res.partner.category", name=make_unique_name(), color=1)
    with closing(PsqlSession(odoo.env_values["SANDBOX_DATABASE_URL"])) as session:
        with recorder.record() as before_commit:
            session.exchange(f"BEGIN; UPDATE res_partner_category SET color = 2 WHERE id = {tag} RETURNING id;")
        with recorder.record() as after_commit:
            session.exchange("COMMIT; SELECT 1;")
    assert before_commit == []
    assert [change.changed_values for change in after_commit] == [{"color": (1, 2)}]


def test_each_table_maps_to_a_model_or_a_many2many_field(recorder):
    assert [table.name for table in recorder.tables.values() if not table.model and not table.relation_fields] == []
    assert recorder.tables["account_payment_register"].is_transient
    assert recorder.tables["account_payment_register_move_line_rel"].is_transient
    assert not recorder.tables["account_payment"].is_transient
