"""Tools that export, import, print, attach and read files."""

import re
from typing import Annotated, Any, Literal, Self, override

from fastmcp.tools import tool
from pydantic import BeforeValidator, Field, model_validator

from app import Json
from app.audit import AuditTarget
from app.data_io import attachments, exporting, reports
from app.data_io.attachments import AttachmentResult, FileContentResult, FileResult
from app.data_io.exporting import ExportResult
from app.data_io.importing import ImportOptions, ImportResult, ImportSource, plan_import
from app.errors import InvalidInputError
from app.mcp.annotations import ADDITIVE, ADDITIVE_IDEMPOTENT, DESTRUCTIVE, READ_ONLY
from app.mcp.arguments import Arguments, Domain, DryRunArguments, Id, Ids, Names, WriteArguments
from app.mcp.call import Call
from app.mcp.tools.reading import Fields
from app.operations.plan import Plan


def _normalize_format_name(name: Any) -> Any:
    return re.sub("^(xlsx?|ods)$", "excel", name.lower()) if isinstance(name, str) else name


Format = Annotated[Literal["csv", "excel", "json", "xml"], BeforeValidator(_normalize_format_name)]


class ExportArguments(Arguments):
    """The arguments of `data_export`."""

    policy_action = "export"
    significant_empty_parameters = ("ids",)

    model: str
    format: Format
    domain: Domain = []
    ids: Ids = Field([], description="Only these records")
    fields: Fields = []
    order: str = Field("", description="Default: id")
    headers: Literal["names", "labels"] = Field("names", description="labels: a sheet for people, with no ids")

    @model_validator(mode="after")
    def _validate_ids_and_headers(self) -> Self:
        if "ids" in self.model_fields_set and not self.ids and not self.domain:
            raise InvalidInputError(
                'An empty `ids` never means all records. Leave it out, or give the domain [["id",">",0]].'
            )
        if self.headers == "labels" and self.format not in ("csv", "excel"):
            raise InvalidInputError("Only csv and excel have labels as `headers`.")
        return self


@tool(name="data_export", title="Export to a file", annotations=READ_ONLY)
async def data_export(arguments: ExportArguments, call: Call) -> ExportResult:
    """Export all matching records to a file, and get a download link to give the user. A relation comes with its
    name and id. Lines (order_line.price_unit) take a row each, below their parent. data_import reads it back.
    Example: {"arguments":{"model":"res.partner","format":"excel","fields":["name","email","country_id"]}}
    """
    options = arguments.model_dump(include={"ids", "domain", "fields", "order", "headers"})
    return await exporting.export_records(
        call.ctx, call.file_store, arguments.model, arguments.format, **options, report_progress=call.report_progress
    )


class ImportArguments(DryRunArguments):
    """The arguments of `data_import`."""

    policy_action = "import"
    job_delay_seconds = 0  # An import has several transactions, so even a short one can be interrupted midway.

    model: str
    format: Format
    data: str = Field(min_length=1, description="The text, base64 for excel, or the url of an upload or export")
    key: Names = Field([], description="Columns that identify an existing record, to update it")
    defaults: Json = Field({}, description="Values for every new record")
    mapping: dict[str, str | None] = Field({}, description='Header to field; "" drops it; "*" is all unmatched')
    clear_blanks: bool = Field(False, description="A blank cell clears the stored value")
    add_lines: bool = Field(False, description="If an error asks")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark, if an error asks")
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(None, description="If an error asks")
    sheet: str = Field("", description="If a workbook has several")
    encoding: str = Field("", description="If not Unicode or Western, such as cp1250")

    @property
    @override
    def has_explicit_targets(self) -> bool:
        """False, since the import file determines which records change."""
        return False

    @property
    def options(self) -> ImportOptions:
        """The optional arguments."""
        return ImportOptions(**self.model_dump(exclude={"model", "format", "data", "context", "idempotency_key"}))


@tool(name="data_import", title="Import a file", annotations=DESTRUCTIVE)
async def data_import(arguments: ImportArguments, call: Call) -> Plan[ImportResult]:
    """Create or update records from a file, as it is: headers may be labels, relations names, with any separator.
    Every row is checked first; if any is bad, nothing is written.
    Example: {"arguments":{"model":"res.partner","format":"csv","key":["email"],
    "data":"Name;Email;Country\\nAcme;info@acme.example;Italy"}}
    """
    source = ImportSource(call.file_store, arguments.format, arguments.data)
    return await plan_import(call.write_ctx, arguments.model, source, arguments.options, call.report_progress)


class ReportArguments(Arguments):
    """The arguments of `report_generator`."""

    policy_action = "report"
    has_side_effects = True

    report_name: str = Field(description="Technical name, external id or label; odoo_describe_model lists them")
    ids: Ids = Field(min_length=1)
    format: Annotated[Literal["pdf", "html"], BeforeValidator(_normalize_format_name)]


# Odoo stores the first print of some reports as an attachment of the record.
@tool(name="report_generator", title="Print a report", annotations=ADDITIVE_IDEMPOTENT)
async def report_generator(arguments: ReportArguments, call: Call) -> FileResult:
    """Print records, and get a download link. Nothing is sent or marked as sent. An invoice is
    account.report_invoice; a quotation or order is sale.report_saleorder.
    Example: {"arguments":{"report_name":"sale.report_saleorder","ids":[1],"format":"pdf"}}
    """
    return await reports.render_report(
        call.write_ctx, call.file_store, arguments.report_name, arguments.ids, arguments.format
    )


class AttachFileArguments(WriteArguments):
    """The arguments of `odoo_attach_file`."""

    policy_action = "write"
    returns_other_model = True

    model: str
    id: Id
    name: str = Field(min_length=1, description="With its extension")
    text: str = Field("", description="The content, for a text file")
    data: str = Field("", description="Instead: base64, or the url of a file from this service")

    @model_validator(mode="after")
    def _validate_content_source(self) -> Self:
        if bool(self.text) == bool(self.data):
            raise InvalidInputError("Give either `text` or `data`.")
        return self


@tool(name="odoo_attach_file", title="Attach a file", annotations=ADDITIVE)
async def odoo_attach_file(arguments: AttachFileArguments, call: Call) -> Plan[AttachmentResult]:
    """Attach a file to a record.
    Example: {"arguments":{"model":"crm.lead","id":1,"name":"notes.txt","text":"Call back in May"}}
    """
    return await attachments.plan_attachment(
        call.write_ctx,
        call.file_store,
        arguments.model,
        arguments.id,
        arguments.name,
        text=arguments.text,
        data=arguments.data,
    )


class ReadFileArguments(Arguments):
    """The arguments of `odoo_read_file`."""

    attachment_id: Id = Field(0, description="An ir.attachment; search them by res_model and res_id")
    model: str = Field("", description="Instead: with id and field")
    id: Id = 0
    field: str = Field("", description="A binary field")

    @model_validator(mode="after")
    def _validate_file_source(self) -> Self:
        is_valid = not self.field if self.attachment_id else all((self.model, self.id, self.field))
        if not is_valid:
            raise InvalidInputError("Give either `attachment_id`, or `model`, `id` and `field`.")
        return self

    @override
    def get_audit_target(self) -> AuditTarget:
        """Return the attachment `attachment_id` as the audit target, or else the record with the binary field."""
        return (
            AuditTarget("ir.attachment", ids=[self.attachment_id]) if self.attachment_id else super().get_audit_target()
        )


@tool(name="odoo_read_file", title="Read a file", annotations=READ_ONLY)
async def odoo_read_file(arguments: ReadFileArguments, call: Call) -> FileContentResult:
    """Get an attachment or a binary field: a download link, with the text or a small image itself.
    Example: {"arguments":{"model":"res.partner","id":1,"field":"image_128"}}
    """
    if arguments.attachment_id:
        binary_file = await attachments.read_attachment(call.ctx, arguments.attachment_id)
    else:
        binary_file = await attachments.read_binary_field(call.ctx, arguments.model, arguments.id, arguments.field)
    return await attachments.build_file_result(call.file_store, binary_file)
