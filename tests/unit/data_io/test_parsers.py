"""Property tests of the number, date, CSV and XML parsers."""

import csv
import io
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

from babel.dates import format_date
from babel.numbers import format_currency, format_decimal, get_decimal_symbol
from hypothesis import given
from hypothesis import strategies as st

from app.data_io.formats import FORMATS, base
from app.data_io.formats.layout import join_names, split_names
from app.data_io.importing import dates, numbers
from app.errors import AmbiguousError, ServiceError

TEXTS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12)
DATES = st.dates(date(1969, 1, 1), date(2068, 12, 31))


@given(
    st.lists(st.decimals(-(10**9), 10**9, places=3), min_size=1, max_size=3),
    st.sampled_from(["en_US", "de_DE", "fr_FR", "de_CH", "en_IN", "sv_SE", "pt_BR"]),
    st.booleans(),
)
def test_number_column_is_parsed_correctly_or_reported_ambiguous(amounts, locale, is_currency):
    amounts = [round(amount, 2) for amount in amounts] if is_currency else amounts
    texts = [
        format_currency(amount, "EUR", locale=locale) if is_currency else format_decimal(amount, locale=locale)
        for amount in amounts
    ]
    for text, amount in zip(texts, amounts, strict=True):
        assert Decimal(str(numbers.parse_number(text, get_decimal_symbol(locale)))) == amount
        with suppress(AmbiguousError):
            assert numbers.parse_number(text, numbers.detect_decimal_marks(texts)) == float(amount)


@given(st.floats(allow_nan=False, allow_infinity=False) | st.integers(0, 10**6).map(lambda number: number / 1000))
def test_exported_number_is_never_ambiguous(number):
    assert numbers.parse_number(base.format_number(number), numbers.DECIMAL_MARKS) == number


@given(
    st.lists(DATES, min_size=1, max_size=3),
    st.sampled_from([("%d.%m.%Y", "dmy"), ("%m/%d/%y", "mdy"), ("%-d/%-m/%Y", "dmy"), ("%y-%m-%d", "ymd")]),
)
def test_date_column_is_parsed_correctly_or_reported_ambiguous(days, style):
    date_format, order = style
    texts = [day.strftime(date_format) for day in days]
    for text, day in zip(texts, days, strict=True):
        assert dates.parse_date(text, (order,), "en_US") == day
        with suppress(AmbiguousError):
            assert dates.parse_date(text, dates.detect_date_orders(texts, "en_US"), "en_US") == day


@given(DATES, st.sampled_from(["en_US", "en_GB", "de", "fr", "it", "es", "nl"]), st.sampled_from(["long", "full"]))
def test_date_with_month_name_needs_no_date_order(day, locale, length):
    assert dates.parse_date(format_date(day, length, locale), dates.DATE_ORDERS, "en_US") == day


@given(st.datetimes(datetime(1970, 1, 1), datetime(2060, 1, 1)), st.sampled_from(["%H:%M:%S", "%-I:%M:%S %p"]))
def test_time_component_is_parsed(value, time_format):
    value = value.replace(microsecond=0, fold=0)
    assert dates.parse_date(value.strftime(f"%Y-%m-%d {time_format}"), dates.DATE_ORDERS, "en_US") == value


@given(
    st.lists(st.lists(st.text('ab1é ,;|\t"\n', max_size=5).map(str.strip), min_size=3, max_size=3), max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_csv_delimiter_and_encoding_are_detected(rows, delimiter, encoding):
    table, buffer = [["name", "city", "ref"], *rows], io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows(table)
    assert FORMATS["csv"].parse_file(buffer.getvalue().encode(encoding), base.ReadOptions()).rows == table


@given(st.sampled_from(list(FORMATS)), st.binary(max_size=30) | st.text('<>/a[]{}":,\n1&;', max_size=20))
def test_arbitrary_file_is_parsed_or_rejected(format_name, data):
    with suppress(ServiceError):
        assert isinstance(FORMATS[format_name].parse_file(data, base.ReadOptions()), base.ParsedContent)


@given(TEXTS | st.lists(st.sampled_from(["_x000D_", "_x005F_", "\r", "_", "x000D", "\x01", "&lt;"])).map("".join))
def test_text_round_trips_through_xml(text):
    document = f"<records><record><name>{base.escape_xml(text)}</name></record></records>"
    assert FORMATS["xml"].parse_file(document, base.ReadOptions()).records == [{"name": text}]


@given(st.lists(TEXTS.map(str.strip).filter(bool)))
def test_name_list_round_trips_through_one_cell(names):
    assert split_names(join_names(names)) == names
