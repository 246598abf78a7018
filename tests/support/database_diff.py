"""Records each row that changes in Odoo's PostgreSQL, with triggers. It is independent of the service and of the ORM.

    with recorder.record() as diff:
        agent.odoo_write(model="res.partner", ids=[7], values={"city": "Rome"})
    [change] = diff.select("res.partner")
    assert change.changed_values == {"city": ("Milan", "Rome")}

A diff is the net effect of the committed transactions: a value that is changed and restored is not in it. PostgreSQL's
sequences and Odoo's filestore are not rows, so they are not recorded.
"""

import json
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase

# Odoo writes these tables for sign-ins, browser notifications and cache invalidation. They get no trigger.
EXEMPT_TABLES = ("res_users_log", "res_device_log", "bus_bus", "orm_signaling_*")
# Odoo updates these columns on each write, even if no value changes.
EXEMPT_COLUMNS = frozenset({"write_date", "write_uid"})

# The models whose table is not named after them.
MODELS_BY_CUSTOM_TABLE = {
    "ir_actions": "ir.actions.actions",
    "ir_act_client": "ir.actions.client",
    "ir_act_report_xml": "ir.actions.report",
    "ir_act_server": "ir.actions.server",
    "ir_act_url": "ir.actions.act_url",
    "ir_act_window": "ir.actions.act_window",
    "ir_act_window_view": "ir.actions.act_window.view",
    "mail_message_res_partner_needaction_rel": "mail.notification",
    "project_task_user_rel": "project.task.stage.personal",
}

# The log has its own schema, which Odoo doesn't inspect. Dropping the schema also drops the triggers.
DROP_SCHEMA = "DROP SCHEMA IF EXISTS database_diff CASCADE;"
CREATE_SCHEMA = """
CREATE SCHEMA database_diff;
CREATE UNLOGGED TABLE database_diff.log (
    id bigserial, transaction_id xid8 DEFAULT pg_current_xact_id(), table_name text, old_row jsonb, new_row jsonb
);
CREATE INDEX ON database_diff.log (transaction_id);
CREATE FUNCTION database_diff.log_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO database_diff.log (table_name, old_row, new_row) VALUES (TG_TABLE_NAME, to_jsonb(OLD), to_jsonb(NEW));
    RETURN NULL;
END $$;
"""
CREATE_TRIGGER = """
CREATE TRIGGER database_diff AFTER INSERT OR UPDATE OR DELETE ON "{}"
FOR EACH ROW EXECUTE FUNCTION database_diff.log_row();
"""
SELECT_LOG = """
SELECT table_name, old_row, new_row FROM database_diff.log
WHERE transaction_id >= pg_snapshot_xmin('{0}') AND NOT pg_visible_in_snapshot(transaction_id, '{0}') ORDER BY id
"""
SELECT_RELATION_FIELDS = """
SELECT relation_table, model, name, column1, column2 FROM ir_model_fields
WHERE ttype = 'many2many' AND store AND relation_table IS NOT NULL ORDER BY model, name
"""


class PsqlSession:
    """One `psql` process, so that a query costs neither a process start nor a connection."""

    def __init__(self, database_url):
        command = ["psql", "-qAtX", "-v", "ON_ERROR_STOP=1", database_url]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
        self.execute("SET client_min_messages = warning; SET client_encoding = 'UTF8'; SET lock_timeout = '60s';")

    def execute(self, statements):
        """Run `statements` in one transaction. They must return no rows."""
        self.exchange(f"BEGIN; {statements} COMMIT; SELECT 1;")

    def fetch_rows(self, query):
        """Return the rows of `query` as dicts of JSON values."""
        return json.loads(self.exchange(f"SELECT coalesce(jsonb_agg(result), '[]') FROM ({query}) result;"))

    def close(self):
        """End the process."""
        self._process.communicate()

    def exchange(self, script):
        """Send `script`, which must print exactly one line, and return that line."""
        print(script, file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        assert line, "psql exited. Its error is on the standard error stream."
        return line


@dataclass(frozen=True)
class RelationField:
    """A many2many field. In its table, `column` has the id of the `model` record and `related_column` the other id."""

    model: str
    name: str
    column: str
    related_column: str


@dataclass(frozen=True)
class Table:
    """A table. That of a many2many relation has `relation_fields`, and usually no `model`."""

    name: str
    model: str | None
    is_transient: bool
    relation_fields: tuple[RelationField, ...]


@dataclass(frozen=True)
class RowChange:
    """The change of one row. `old_row` is None if it was inserted, and `new_row` is None if it was deleted."""

    table: Table
    old_row: dict | None
    new_row: dict | None

    @property
    def action(self):
        """The ORM's name for the change: "create", "write" or "unlink"."""
        return "create" if self.old_row is None else "unlink" if self.new_row is None else "write"

    @property
    def row(self):
        """The row's last values."""
        return self.new_row or self.old_row

    @property
    def record_id(self):
        """The row's id, or None in the table of a many2many relation."""
        return self.row.get("id")

    @property
    def is_transient(self):
        """True for a wizard's row, a mail composer's file and a cached asset bundle. Odoo deletes them later."""
        if self.table.model != "ir.attachment":
            return self.table.is_transient
        is_asset_bundle = self.row["res_model"] == "ir.ui.view" and (self.row["url"] or "").startswith("/web/assets/")
        return is_asset_bundle or self.row["res_model"] == "mail.compose.message"

    @property
    def changed_values(self):
        """The pair (old value, new value) of each column that differs, except `EXEMPT_COLUMNS`."""
        old_row, new_row = self.old_row or {}, self.new_row or {}
        pairs = {column: (old_row.get(column), new_row.get(column)) for column in self.row}
        return {column: pair for column, pair in pairs.items() if pair[0] != pair[1] and column not in EXEMPT_COLUMNS}

    def __repr__(self):
        return f"<{self.action} {self.table.model or self.table.name} {self.record_id}: {self.changed_values}>"


class DatabaseDiff(list):
    """A list of `RowChange`, in the order of each row's first change."""

    def select(self, model, action=None):
        """Return the changes of the records of `model`, optionally only those with `action`."""
        return DatabaseDiff(
            change for change in self if change.table.model == model and action in (None, change.action)
        )

    def exclude_transient(self):
        """Return the changes without those of transient rows."""
        return DatabaseDiff(change for change in self if not change.is_transient)


class DatabaseRecorder:
    """Computes diffs from the log that the triggers write. Create it with `install_recorder`."""

    def __init__(self, session, tables):
        self.session, self.tables = session, tables

    def create_checkpoint(self):
        """Return a snapshot that identifies the transactions that are committed at this time."""
        return self.session.fetch_rows("SELECT pg_current_snapshot() AS snapshot")[0]["snapshot"]

    def fetch_history(self, checkpoint):
        """Return a `RowChange` for each write of a row that was committed after `checkpoint`, in order."""
        entries = self.session.fetch_rows(SELECT_LOG.format(checkpoint))
        return [RowChange(self.tables[entry["table_name"]], entry["old_row"], entry["new_row"]) for entry in entries]

    def fetch_diff(self, checkpoint):
        """Return the `DatabaseDiff` of the transactions that were committed after `checkpoint`."""
        changes = {}
        for change in self.fetch_history(checkpoint):
            for key, old_row, new_row in _split_by_row_key(change.old_row, change.new_row):
                previous = changes.get((change.table.name, key))
                first_row = previous.old_row if previous else old_row
                changes[change.table.name, key] = RowChange(change.table, first_row, new_row)
        return DatabaseDiff(change for change in changes.values() if change.row and change.changed_values)

    @contextmanager
    def record(self):
        """Yield a `DatabaseDiff` that holds the block's changes after the block."""
        checkpoint, diff = self.create_checkpoint(), DatabaseDiff()
        try:
            yield diff
        finally:
            diff.extend(self.fetch_diff(checkpoint))


def _split_by_row_key(old_row, new_row):
    """Yield (key, old row, new row). A row without an id is its own key, so updating it deletes and inserts."""
    if "id" in (row := new_row or old_row):
        yield row["id"], old_row, new_row
        return
    if old_row:
        yield json.dumps(old_row), old_row, None
    if new_row:
        yield json.dumps(new_row), None, new_row


def _fetch_tables(session):
    """Return each `Table` that is not in `EXEMPT_TABLES`, by name."""
    is_transient = {
        row["model"]: row["transient"] for row in session.fetch_rows("SELECT model, transient FROM ir_model")
    }
    models = {model.replace(".", "_"): model for model in is_transient} | MODELS_BY_CUSTOM_TABLE
    relation_fields = {}
    for row in session.fetch_rows(SELECT_RELATION_FIELDS):
        field = RelationField(row["model"], row["name"], row["column1"], row["column2"])
        relation_fields.setdefault(row["relation_table"], []).append(field)
    tables = {}
    for row in session.fetch_rows("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
        name = row["tablename"]
        if not any(fnmatchcase(name, pattern) for pattern in EXEMPT_TABLES):
            fields = tuple(relation_fields.get(name, ()))
            owners = [models.get(name), *(field.model for field in fields)]
            tables[name] = Table(name, models.get(name), any(map(is_transient.get, owners)), fields)
    return tables


@contextmanager
def install_recorder(database_url):
    """Add the triggers to the database at `database_url`, yield a `DatabaseRecorder`, and remove the triggers."""
    session = PsqlSession(database_url)
    try:
        tables = _fetch_tables(session)
        session.execute(DROP_SCHEMA + CREATE_SCHEMA + "".join(map(CREATE_TRIGGER.format, tables)))
        try:
            yield DatabaseRecorder(session, tables)
        finally:
            session.execute(DROP_SCHEMA)
    finally:
        session.close()
