"""The approval of a batch applies only to the records and values that the approval page displayed."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import AsyncMock

import pytest

from app.operations import crud
from tests.support.approvals import expect_approval_request
from tests.support.fake_odoo.schema import BANK_ACCOUNT, CONTACT, ORDER, TAG
from tests.support.scenarios import build_button_step, build_step
from tests.support.service import expect_error

CREATE_TAG = build_step("odoo_create", "tag", model=TAG, values={"name": "Gold"})
SEARCH_CONTACTS = build_step("odoo_search_read", "search", model=CONTACT, domain=[["ref", "=", "old"]], fields=["id"])
IS_BUYER = ["function", "=", "Buyer"]


def build_account_step(holder, number):
    return build_step("odoo_create", model=BANK_ACCOUNT, values={"partner_id": holder, "acc_number": number})


def build_write_step(**target):
    return build_step("odoo_write", model=CONTACT, values={"function": "Buyer"}, **target)


def build_search_step(name, ref):
    return build_step("odoo_search_read", name, model=CONTACT, domain=[["ref", "=", ref]], fields=["id"])


def request_approval(agent, steps):
    """Send the batch `steps`, and return the `needs_approval` error. A pending batch returns its current request."""
    return expect_approval_request(lambda: agent.odoo_batch(steps=steps))


@pytest.fixture
def agent(start_agent):
    return start_agent("max_records = 2")


@pytest.fixture
def vendor(database):
    return database.create(CONTACT, name="Acme Supplies")


@pytest.fixture
def approve_batch(open_approval_page):
    """A function that approves the next approval request of the batch `steps`, and returns the batch's job id."""

    def approve_batch(agent, steps):
        error = request_approval(agent, steps)
        open_approval_page(error).submit_decision("approve").raise_for_status()
        return error["job"]

    return approve_batch


def test_batch_requests_one_approval_before_its_first_step(agent, open_approval_page, fake_odoo, database):
    steps = [
        build_step("odoo_create", "vendor", model=CONTACT, values={"name": "Acme Supplies"}),
        build_account_step("$vendor", "IBAN-A"),
        build_account_step("$vendor", "IBAN-B"),
    ]
    error = request_approval(agent, steps)
    approver = open_approval_page(error)
    assert fake_odoo.count_calls("create") == 0
    assert [text for text in ("Step 3", "Acme Supplies", "IBAN-A", "IBAN-B") if text not in approver.page_text] == []

    approver.submit_decision("approve")

    assert agent.odoo_job(job=error["job"])["status"] == "done"
    assert database.read_column(BANK_ACCOUNT, "acc_number", ["partner_id.name", "=", "Acme Supplies"]) == [
        "IBAN-A",
        "IBAN-B",
    ]


def test_declined_batch_runs_no_step(agent, vendor, open_approval_page, fake_odoo):
    error = request_approval(agent, [CREATE_TAG, build_account_step(vendor, "IBAN-A")])

    open_approval_page(error).submit_decision("decline")

    assert agent.odoo_job(job=error["job"])["status"] == "declined"
    assert fake_odoo.count_calls("create") == 0


def test_batch_runs_no_step_if_the_record_of_a_later_step_has_changed(agent, vendor, open_approval_page, fake_odoo):
    steps = [
        build_account_step(fake_odoo.database.create(CONTACT, name="Other"), "IBAN-A"),
        build_write_step(ids=[vendor]),
    ]
    error = request_approval(agent, steps)
    approver = open_approval_page(error)
    fake_odoo.database.write(CONTACT, [vendor], function="CEO")

    assert approver.submit_decision("approve").status_code == 409
    with expect_error("rejected"):
        agent.odoo_job(job=error["job"])
    assert fake_odoo.count_calls("create") == fake_odoo.count_calls("write") == 0


def test_approver_needs_the_access_rights_of_every_step(agent, vendor, open_approval_page, fake_odoo):
    error = request_approval(agent, [build_account_step(vendor, "IBAN-A"), CREATE_TAG])
    user = fake_odoo.create_user("ann", denied=["res.partner.category:create"])

    approver = open_approval_page(error, user)
    assert approver.response.status_code == 401 and TAG in approver.page_text


def test_record_limit_counts_all_steps_together(agent, create_contacts, approve_batch, database):
    contacts = create_contacts(3)
    steps = [build_write_step(ids=contacts[:2]), build_write_step(domain=[["id", "=", contacts[2]]])]
    request_approval(agent, steps)
    assert database.search(CONTACT, IS_BUYER) == []

    approve_batch(agent, steps)
    assert database.search(CONTACT, IS_BUYER) == contacts


def test_record_limit_counts_a_record_once(agent, create_contacts):
    contacts = create_contacts(2)
    steps = [build_write_step(ids=contacts), build_step("odoo_write", model=CONTACT, ids=contacts, values={"ref": "x"})]

    assert agent.odoo_batch(steps=steps)["status"] == "done"


def test_record_limit_ignores_records_that_the_batch_created(agent, database):
    create_step = build_step("odoo_create", "new", model=CONTACT, records=[{"name": "Acme"}] * 3)

    agent.odoo_batch(steps=[create_step, build_write_step(ids="$new")])
    assert len(database.search(CONTACT, IS_BUYER)) == 3


def test_batch_asks_before_its_first_change_if_search_results_exceed_max_records(
    agent, create_contacts, approve_batch, database
):
    contacts = create_contacts(3, ref="old")
    steps = [CREATE_TAG, SEARCH_CONTACTS, build_write_step(ids="$search")]

    request_approval(agent, steps)
    assert database.search(TAG) == database.search(CONTACT, IS_BUYER) == []

    approve_batch(agent, steps)
    assert database.search(CONTACT, IS_BUYER) == contacts
    assert database.read_column(TAG, "name") == ["Gold"]


def test_approval_covers_several_steps_on_the_same_records(agent, create_contacts, approve_batch, database):
    contacts = create_contacts(3)
    steps = [build_write_step(ids=contacts), build_step("odoo_write", model=CONTACT, ids=contacts, values={"ref": "x"})]

    approve_batch(agent, steps)
    assert database.search(CONTACT, IS_BUYER, ["ref", "=", "x"]) == contacts


def test_approval_covers_steps_on_records_that_the_batch_creates(start_agent, vendor, approve_batch, database):
    steps = [
        build_step("odoo_create", "order", model=ORDER, values={"partner_id": vendor}),
        build_step("odoo_write", model=ORDER, ids="$order", values={"client_order_ref": "PO-7"}),
        build_button_step(ORDER, "$order", "Confirm"),
    ]

    approve_batch(start_agent('ask = ["*"]'), steps)
    assert database.read_column(ORDER, "state", ["client_order_ref", "=", "PO-7"]) == ["sale"]


def test_page_lists_the_search_results_that_a_later_step_deletes(
    agent, vendor, create_contacts, open_approval_page, database
):
    create_contacts(3, ref="old")
    steps = [
        build_account_step(vendor, "IBAN-A"),
        SEARCH_CONTACTS,
        build_step("odoo_unlink", model=CONTACT, ids="$search"),
    ]
    approver = open_approval_page(request_approval(agent, steps))
    assert "Step 3. Delete: 3 × Contact" in approver.page_text and "Contact 2" in approver.page_text

    approver.submit_decision("approve")
    assert database.search(CONTACT, ["ref", "=", "old"]) == []


def test_approval_does_not_cover_a_later_search_result_that_the_page_omitted(
    agent, vendor, create_contacts, open_approval_page, database
):
    contacts = create_contacts(3, ref="old")
    steps = [
        build_account_step(vendor, "IBAN-A"),
        SEARCH_CONTACTS,
        build_step("odoo_unlink", model=CONTACT, ids="$search"),
    ]
    approver = open_approval_page(request_approval(agent, steps))
    contacts += create_contacts(1, name="Late Contact", ref="old")
    approver.submit_decision("approve")

    error = request_approval(agent, steps)
    approver = open_approval_page(error)
    assert "Step 3 asks again" in approver.page_text and "Step 3 asks again" in error["message"]
    assert "Late Contact" in approver.page_text and "has already run" in approver.page_text
    approver.submit_decision("decline")

    assert database.read_column(BANK_ACCOUNT, "acc_number") == ["IBAN-A"]
    assert database.search(CONTACT, ["ref", "=", "old"]) == contacts


def test_page_lists_the_import_of_a_file_from_an_earlier_step(
    agent, vendor, create_contacts, open_approval_page, database
):
    create_contacts(1, ref="old", function="IBAN-B")
    export_arguments = {"model": CONTACT, "domain": [["ref", "=", "old"]], "fields": ["function"], "format": "csv"}
    import_arguments = {
        "model": CONTACT,
        "format": "csv",
        "key": ["id"],
        "mapping": {"function": "bank_ids.acc_number"},
    }
    steps = [
        build_account_step(vendor, "IBAN-A"),
        build_step("data_export", "list", **export_arguments),
        build_step("data_import", data="$list.file", **import_arguments),
    ]
    approver = open_approval_page(request_approval(agent, steps))
    assert "IBAN-B" in approver.page_text

    approver.submit_decision("approve")
    assert database.read_column(BANK_ACCOUNT, "acc_number") == ["IBAN-A", "IBAN-B"]


@pytest.mark.parametrize("holder", ["$new", "Acme Supplies"], ids=["outline", "plan"])
@pytest.mark.parametrize("is_overwritten", [False, True], ids=["same value", "other value"])
def test_value_from_a_search_is_covered_only_as_displayed(
    agent, vendor, create_contacts, open_approval_page, database, holder, is_overwritten
):
    contacts = create_contacts(1, ref="old", function="IBAN-B")
    steps = [
        SEARCH_CONTACTS,
        build_step("odoo_create", "new", model=CONTACT, values={"name": "New Vendor"}),
        build_step("odoo_write", model=CONTACT, ids=contacts, values={"function" if is_overwritten else "email": "x"}),
        build_account_step(holder, "$search.function"),
    ]
    approver = open_approval_page(request_approval(agent, steps))
    assert "IBAN-B" in approver.page_text

    approver.submit_decision("approve")
    assert database.read_column(BANK_ACCOUNT, "acc_number") == ([] if is_overwritten else ["IBAN-B"])


def test_result_of_a_search_before_the_first_change_is_fixed(
    agent, vendor, create_contacts, open_approval_page, database
):
    contacts = create_contacts(3, ref="old")
    steps = [SEARCH_CONTACTS, build_write_step(ids="$search"), build_account_step(vendor, "IBAN-A")]
    error = request_approval(agent, steps)
    approver = open_approval_page(error)
    create_contacts(1, ref="old")

    approver.submit_decision("approve")

    assert database.search(CONTACT, IS_BUYER) == contacts
    assert agent.odoo_job(job=error["job"])["result"]["steps"][0] == error["steps"][0]


@pytest.mark.parametrize("rules", ["max_records = 5", 'ask = ["res.partner:write"]'])
@pytest.mark.parametrize("values", [{"function": "Buyer"}, {"function": "Buyer", "ref": "done"}], ids=str)
def test_three_searches_with_their_writes_need_one_approval(
    start_agent, create_contacts, approve_batch, database, rules, values
):
    steps, contacts = [], []
    for name in ("a", "b", "c"):
        contacts += create_contacts(2, ref=name)
        steps += [build_search_step(name, name), build_step("odoo_write", model=CONTACT, ids=f"${name}", values=values)]

    approve_batch(start_agent(rules), steps)
    assert database.search(CONTACT, IS_BUYER) == contacts


def test_searches_with_their_writes_within_the_limit_ask_nobody(agent, create_contacts, database):
    contacts = create_contacts(1, ref="a") + create_contacts(1, ref="b")
    steps = [
        build_search_step("a", "a"),
        build_write_step(ids="$a"),
        build_search_step("b", "b"),
        build_write_step(ids="$b"),
    ]

    agent.odoo_batch(steps=steps)
    assert database.search(CONTACT, IS_BUYER) == contacts


def test_search_sees_an_earlier_change_and_needs_one_approval(agent, create_contacts, approve_batch, database):
    contacts = create_contacts(3, ref="old") + create_contacts(1)
    mark_step = build_step("odoo_write", model=CONTACT, ids=contacts[-1:], values={"ref": "old"})

    approve_batch(agent, [mark_step, SEARCH_CONTACTS, build_write_step(ids="$search")])
    assert database.search(CONTACT, IS_BUYER) == contacts


def test_approval_covers_assigning_a_new_record_to_search_results(agent, create_contacts, open_approval_page, database):
    contacts = create_contacts(3, ref="old")
    tag_step = build_step("odoo_write", model=CONTACT, ids="$search", values={"category_id": ["$tag"]})
    approver = open_approval_page(request_approval(agent, [SEARCH_CONTACTS, CREATE_TAG, tag_step]))
    assert "Contact 2" in approver.page_text and database.search(TAG) == []

    approver.submit_decision("approve")
    assert [database.read_field(CONTACT, contact, "category_id") for contact in contacts] == [database.search(TAG)] * 3


@pytest.mark.parametrize(
    ("path", "is_covered"),
    [("name", True), ("client_order_ref", True), ("display_name", True), ("partner_id.ref", False)],
)
def test_value_of_a_new_record_is_covered_unless_it_comes_from_another_record(
    start_agent, approve_batch, database, path, is_covered
):
    customer = database.create(CONTACT, name="Acme", ref="R-1")
    values = {"partner_id": customer, "name": "S1", "client_order_ref": "PO-7"}
    steps = [
        build_step("odoo_create", "order", model=ORDER, values=values),
        build_step("odoo_create", model=TAG, values={"name": f"$order.{path}"}),
    ]

    approve_batch(start_agent('ask = ["*"]'), steps)
    assert bool(database.search(TAG)) is is_covered


@pytest.mark.parametrize(("path", "numbers"), [("ref", ["IBAN-A"]), ("display_name", [])])
def test_account_number_from_a_new_record_is_covered_only_if_it_was_given(
    agent, approve_batch, database, path, numbers
):
    create_step = build_step("odoo_create", "new", model=CONTACT, values={"name": "New Vendor", "ref": "IBAN-A"})

    approve_batch(agent, [create_step, build_account_step("$new", f"$new.{path}")])
    assert database.read_column(BANK_ACCOUNT, "acc_number") == numbers


def test_outline_is_not_covered_if_its_name_comes_to_identify_another_record(
    agent, vendor, create_contacts, open_approval_page, database
):
    renames = [{"id": vendor, "name": "Former Supplies"}, {"id": create_contacts(1)[0], "name": "Acme Supplies"}]
    steps = [
        CREATE_TAG,
        build_step("odoo_write", model=CONTACT, records=renames),
        build_account_step("Acme Supplies", "$tag.name"),
    ]
    approver = open_approval_page(request_approval(agent, steps))
    assert f"“Acme Supplies” is Acme Supplies (#{vendor})" in approver.page_text

    assert "later part" in approver.submit_decision("approve").text
    assert database.search(BANK_ACCOUNT) == []


def test_outline_lists_each_of_its_records_once(start_agent, create_contacts, open_approval_page):
    records = [{"id": contact, "category_id": ["$tag"]} for contact in create_contacts(5)]
    steps = [CREATE_TAG, build_step("odoo_write", model=CONTACT, records=records)]

    assert "Change: 5 × Contact" in open_approval_page(request_approval(start_agent('ask = ["*"]'), steps)).page_text


def test_page_marks_an_unplanned_import_and_undo_as_not_covered(agent, vendor, open_approval_page, database):
    change = agent.odoo_write(model=CONTACT, ids=[vendor], values={"function": "CEO"})["change"]
    database.write(CONTACT, [vendor], function="CFO")
    steps = [
        build_account_step(vendor, "IBAN-A"),
        build_step("odoo_write", model=CONTACT, ids=[vendor], values={"function": "CEO"}),
        build_step("odoo_undo", change=change),
        CREATE_TAG,
        build_step("data_import", model=TAG, format="csv", data="name\nSilver", defaults={"color": "$tag.color"}),
    ]

    page_text = open_approval_page(request_approval(agent, steps)).page_text
    assert "Step 3. Undo an earlier change" in page_text and "Step 5. Import: Partner Tags" in page_text
    assert page_text.count("you will be asked again") == 2


class TestErrorsBeforeApproval:
    """A step that no earlier step can repair fails the batch before a person is asked."""

    ORDER_STEP = build_step("odoo_create", "order", model=ORDER, values={"partner_id": "Nobody Ltd"})
    OUTLINE_STEP = build_step(
        "odoo_create", "order", model=ORDER, values={"partner_id": "Nobody Ltd", "name": "$tag.name"}
    )
    CONFIRM_STEP = build_button_step(ORDER, "$order", "Confirm")

    @pytest.fixture
    def agent(self, start_agent):
        return start_agent('ask = ["sale.order:action_confirm"]')

    @pytest.mark.parametrize(
        "steps",
        [
            pytest.param([ORDER_STEP], id="first step"),
            pytest.param([CREATE_TAG, ORDER_STEP], id="later step"),
            pytest.param([CREATE_TAG, OUTLINE_STEP], id="outline"),
            pytest.param(
                [build_step("odoo_create", model=CONTACT, values={"name": "Somebody Ltd"}), ORDER_STEP],
                id="other new name",
            ),
        ],
    )
    def test_unknown_name(self, agent, fake_odoo, steps):
        with expect_error("not_found", "Nobody Ltd") as error:
            agent.odoo_batch(steps=[*steps, self.CONFIRM_STEP])
        assert error["failed_step"] == len(steps) - 1
        assert fake_odoo.count_calls("create") == 0

    def test_unknown_name_after_a_button(self, agent, vendor, database):
        order = database.create(ORDER, partner_id=vendor)
        with expect_error("not_found", "Nobody Ltd"):
            agent.odoo_batch(steps=[build_button_step(ORDER, [order], "Confirm"), self.ORDER_STEP])

    def test_ambiguous_name_in_an_outline(self, agent, create_contacts):
        create_contacts(2, name="Nobody Ltd")
        with expect_error("ambiguous", "Nobody Ltd"):
            agent.odoo_batch(steps=[CREATE_TAG, self.OUTLINE_STEP, self.CONFIRM_STEP])

    def test_unknown_id(self, agent):
        with expect_error("not_found", "999"):
            agent.odoo_batch(steps=[CREATE_TAG, build_button_step(ORDER, [999], "Confirm")])

    def test_search_without_results(self, agent, vendor):
        with expect_error("not_found", "$search"):
            agent.odoo_batch(
                steps=[SEARCH_CONTACTS, build_account_step(vendor, "IBAN-A"), build_write_step(ids="$search")]
            )

    @pytest.mark.parametrize("source", ["create", "rename", "reference", "import"])
    def test_name_that_an_earlier_step_assigns_is_no_error(self, agent, vendor, approve_batch, database, source):
        steps = {
            "create": [build_step("odoo_create", model=CONTACT, values={"name": "Nobody Ltd"})],
            "rename": [build_step("odoo_write", model=CONTACT, ids=[vendor], values={"name": "nobody ltd"})],
            "reference": [
                build_step("odoo_read", "tag", model=TAG, ids=[database.create(TAG, name="Nobody Ltd")]),
                build_step("odoo_create", model=CONTACT, values={"name": "$tag.name"}),
            ],
            "import": [build_step("data_import", model=CONTACT, format="csv", data="name\nNobody Ltd")],
        }[source]

        approve_batch(agent, [*steps, self.ORDER_STEP, self.CONFIRM_STEP])
        assert database.read_column(ORDER, "state") == ["sale"]


def test_approval_does_not_cover_a_name_that_resolves_to_another_record(
    agent, vendor, create_contacts, approve_batch, database
):
    [other_contact] = create_contacts(1)
    renames = [{"id": vendor, "name": "Former Supplies"}, {"id": other_contact, "name": "Acme Supplies"}]
    steps = [build_step("odoo_write", model=CONTACT, records=renames), build_account_step("Acme Supplies", "IBAN-A")]

    approve_batch(agent, steps)

    assert len(request_approval(agent, steps)["steps"]) == 1
    assert database.search(BANK_ACCOUNT) == []


def test_approval_does_not_cover_a_domain_that_matches_more_records(agent, create_contacts, approve_batch, database):
    create_contacts(3, ref="old")
    steps = [
        build_step("odoo_write", model=CONTACT, ids=create_contacts(1), values={"ref": "old"}),
        build_write_step(domain=[["ref", "=", "old"]]),
    ]

    approve_batch(agent, steps)

    assert len(request_approval(agent, steps)["steps"]) == 1
    assert database.search(CONTACT, IS_BUYER) == []


def test_approval_covers_an_undo_step_that_the_page_lists(agent, vendor, open_approval_page, database):
    result = agent.odoo_create(model=TAG, records=[{"name": name} for name in ("Gold", "Silver", "Bronze")])
    steps = [build_account_step(vendor, "IBAN-A"), build_step("odoo_undo", change=result["change"])]
    error = request_approval(agent, steps)
    approver = open_approval_page(error)
    assert [text for text in ("Step 2", "Delete", "Gold", "Silver", "Bronze") if text not in approver.page_text] == []
    assert database.search(TAG) == result["ids"]

    approver.submit_decision("approve")

    assert agent.odoo_job(job=error["job"])["status"] == "done"
    assert database.search(TAG) == []


def test_approval_covers_a_name_that_a_displayed_step_creates(agent, approve_batch, database):
    steps = [
        build_step("odoo_create", model=CONTACT, values={"name": "New Vendor"}),
        build_account_step("New Vendor", "IBAN-A"),
    ]

    approve_batch(agent, steps)
    assert database.read_column(BANK_ACCOUNT, "acc_number", ["partner_id.name", "=", "New Vendor"]) == ["IBAN-A"]


def test_approval_does_not_cover_a_name_that_an_undisplayed_change_assigns(
    agent, vendor, create_contacts, approve_batch, database
):
    contacts = create_contacts(1)
    steps = [
        build_account_step(vendor, "IBAN-A"),
        build_step("odoo_write", model=CONTACT, ids=contacts, values={"ref": "old"}),
        build_step("odoo_write", model=CONTACT, domain=[["ref", "=", "old"]], values={"name": "New Vendor"}),
        build_account_step("New Vendor", "IBAN-B"),
    ]

    approve_batch(agent, steps)

    assert database.search(CONTACT, ["name", "=", "New Vendor"]) == contacts
    assert len(request_approval(agent, steps)["steps"]) == 3
    assert database.read_column(BANK_ACCOUNT, "acc_number") == ["IBAN-A"]


def test_import_step_that_needs_no_approval_may_exceed_the_approvable_record_count(start_agent, database, monkeypatch):
    agent = start_agent('max_records = 2\nopen = ["res.partner.category:without_undo"]')
    monkeypatch.setattr("app.policy.rules.MAX_APPROVABLE_RECORDS", 2)
    import_step = build_step("data_import", model=TAG, format="csv", data="name\nSilver\nBronze\nIron")

    assert agent.odoo_batch(steps=[CREATE_TAG, import_step])["steps"][1]["created"] == 3
    with expect_error("forbidden", "max_records"):  # Verifies that the lowered `max_records` is in effect.
        agent.odoo_unlink(model=TAG, ids=database.search(TAG))


def test_step_on_search_results_needs_one_approval(start_agent, create_contacts, approve_batch, database):
    agent, contacts = start_agent('ask = ["res.partner:write"]'), create_contacts(2, ref="old")
    steps = [CREATE_TAG, SEARCH_CONTACTS, build_write_step(ids="$search")]

    job = approve_batch(agent, steps)

    assert agent.odoo_job(job=job)["status"] == "done"
    assert database.search(CONTACT, IS_BUYER) == contacts


def test_waiting_poll_returns_the_next_approval_url_at_once(
    agent, vendor, create_contacts, open_approval_page, fake_odoo
):
    error = request_approval(
        agent, [build_account_step(vendor, "IBAN-A"), SEARCH_CONTACTS, build_write_step(ids="$search")]
    )
    create_contacts(3, ref="old")
    approver, blocker = open_approval_page(error), fake_odoo.block_call("create")

    with ThreadPoolExecutor() as executor:
        executor.submit(approver.submit_decision, "approve")
        blocker.wait_for_request()
        poll = executor.submit(agent.odoo_job, job=error["job"])
        with pytest.raises(TimeoutError):
            poll.result(timeout=0.5)
        blocker.release()
        status = poll.result(timeout=20)  # The poll's own timeout is 45 seconds.

    assert status["status"] == "awaiting_approval" and status["url"] != error["url"]


def test_poll_returns_an_earlier_approval_url_at_once_and_then_waits(
    agent, vendor, create_contacts, open_approval_page
):
    error = request_approval(
        agent, [build_account_step(vendor, "IBAN-A"), SEARCH_CONTACTS, build_write_step(ids="$search")]
    )
    create_contacts(3, ref="old")
    open_approval_page(error).submit_decision("approve")

    with ThreadPoolExecutor() as executor:
        status = executor.submit(agent.odoo_job, job=error["job"]).result(timeout=20)  # The poll's timeout is 45 s.
        assert status["status"] == "awaiting_approval" and status["url"] != error["url"]

        poll = executor.submit(agent.odoo_job, job=error["job"])
        with pytest.raises(TimeoutError):
            poll.result(timeout=0.5)
        open_approval_page(status).submit_decision("approve")
        assert poll.result(timeout=20)["status"] == "done"


def test_batch_that_asks_early_plans_each_step_once(agent, create_contacts, monkeypatch):
    monkeypatch.setattr(crud, "plan_change", plan_change := AsyncMock(wraps=crud.plan_change))

    request_approval(agent, [CREATE_TAG, build_write_step(ids=create_contacts(3))])

    assert sorted(call.args[1].model.name for call in plan_change.await_args_list) == [CONTACT, TAG]
