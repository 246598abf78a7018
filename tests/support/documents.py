"""Builders of archives, office documents, PDFs and emails that contain a given text."""

import bz2
import gzip
import io
import lzma
import struct
import tarfile
import textwrap
import zipfile
import zlib
from base64 import b64encode, encodebytes
from compression import zstd
from email.message import EmailMessage
from html import escape

import openpyxl
import pypdf
import xlwt.CompoundDoc
from pypdf.annotations import FreeText, Link
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject, read_object


def save_to_bytes(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def build_zip(content, name="member"):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return file.getvalue()


def build_tar(content):
    file, member = io.BytesIO(), tarfile.TarInfo("member")
    member.size = len(content)
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def build_email(content, encoding="base64"):
    message = EmailMessage()
    message.set_content("See the attachment.")
    message.add_attachment(content, "application", "octet-stream", cte=encoding)
    return message.as_bytes()


def build_docx(text):
    """Return a document whose text is split into runs of three characters."""
    runs = "".join(f"<w:r><w:rPr><w:b/></w:rPr><w:t>{escape(run)}</w:t></w:r>" for run in textwrap.wrap(text, 3))
    return build_zip(f"<w:document><w:p>{runs}</w:p></w:document>", "word/document.xml")


def build_xlsx(text, hyperlink=None):
    workbook = openpyxl.Workbook()
    workbook.active.append(["link"])
    workbook.active.append([text])
    workbook.active["A2"].hyperlink = hyperlink
    return save_to_bytes(workbook.save)


def build_xls(text):
    """Return a workbook in which a CONTINUE record's header interrupts `text`."""
    workbook = xlwt.Workbook()
    workbook.add_sheet("Sheet").write(0, 0, f"{'x ' * 4090} {text}")
    return save_to_bytes(workbook.save)


def build_compound_file(stream_name, content):
    """Return an OLE compound file with one stream."""
    file = bytearray(save_to_bytes(lambda output: xlwt.CompoundDoc.XlsDoc().save(output, content)))
    name = f"{stream_name}\0".encode("utf-16-le")
    entry_offset = file.rindex("Workbook".encode("utf-16-le"))
    file[entry_offset : entry_offset + 66] = struct.pack("<64sH", name, len(name))
    return bytes(file)


def build_pdf(text="", page_count=1, edit=lambda writer: None):
    """Return a PDF with `text` wrapped on its last page. `edit` receives the `PdfWriter`."""
    writer = pypdf.PdfWriter()
    page = [writer.add_blank_page(600, 800) for _ in range(page_count)][-1]
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in font.items()})
    page[NameObject("/Resources")][NameObject("/Font")] = DictionaryObject({NameObject("/F1"): font})
    lines = "".join(f"<{line.encode().hex()}> Tj 0 -14 Td " for line in textwrap.wrap(text, 20))
    stream = DecodedStreamObject()
    stream.set_data(f"BT /F1 12 Tf 50 700 Td {lines}ET".encode())
    page.replace_contents(stream.flate_encode())
    edit(writer)
    return save_to_bytes(writer.write)


def add_font_with_invalid_widths(writer):
    """Add a font to the last page, with a width for a glyph number that is above the Unicode range."""
    source = (
        b"<< /Subtype /Type0 /Encoding /Identity-H /DescendantFonts [<< /CIDSystemInfo << >> /W [2000000 [5]] >>] >>"
    )
    writer.pages[-1]["/Resources"]["/Font"][NameObject("/F2")] = read_object(io.BytesIO(source), writer)


RECTANGLE = (0, 0, 50, 50)
# Each function returns a file that contains the given URL, but not as plain text.
FILE_BUILDERS = {
    "zip": build_zip,
    "nested zip": lambda url: build_zip(build_zip(build_docx(url))),
    "self-extracting zip": lambda url: b"MZ\0" + build_zip(url),
    "docx runs": build_docx,
    "xlsx cell": build_xlsx,
    "xlsx hyperlink": lambda url: build_xlsx("Open", url),
    "odt hyperlink": lambda url: build_zip(f'<text:a xlink:href="{escape(url)}">Open</text:a>', "content.xml"),
    "xls": build_xls,
    "doc": lambda url: build_compound_file("WordDocument", bytes(512) + f"{url}\r".encode("utf-16-le")),
    "picture in a ppt": lambda url: build_compound_file("Pictures", zlib.compress(url.encode() * 9)),
    "msg attachment": lambda url: build_compound_file("__substg1.0_37010102", build_email(build_docx(url))),
    "zstd": lambda url: zstd.compress(url.encode() * 9),
    "tar.gz": lambda url: gzip.compress(build_tar(build_zip(url))),
    "bz2": lambda url: bz2.compress(url.encode()),
    "xz": lambda url: lzma.compress(url.encode()),
    "utf-16 without a byte-order mark": lambda url: url.encode("utf-16-be"),
    "email attachment": lambda url: build_email(build_docx(url)),
    "quoted-printable attachment": lambda url: build_email(url.encode("utf-16"), "quoted-printable"),
    "pdf in xml": lambda url: b"<Invoice><Pdf>%b</Pdf></Invoice>" % encodebytes(build_pdf(url)),
    "zip in json": lambda url: b'{"file": "%b"}' % b64encode(build_zip(url)).replace(b"/", rb"\/"),
    "pdf page 51": lambda url: build_pdf(url, 51),
    "pdf in a signed envelope": lambda url: b"\x30\x82\0" * 500 + build_pdf(url) + b"\0signature",
    "pdf with invalid glyph widths": lambda url: build_pdf(url, edit=add_font_with_invalid_widths),
    "pdf link": lambda url: build_pdf(edit=lambda pdf: pdf.add_annotation(0, Link(rect=RECTANGLE, url=url))),
    "pdf note": lambda url: build_pdf(edit=lambda pdf: pdf.add_annotation(0, FreeText(rect=RECTANGLE, text=f"€{url}"))),
    "pdf attachment": lambda url: build_pdf(edit=lambda pdf: pdf.add_attachment("a.docx", build_docx(url))),
    "pdf with an owner password": lambda url: build_pdf(
        url, edit=lambda pdf: pdf.encrypt("", "x", algorithm="AES-128")
    ),
}
