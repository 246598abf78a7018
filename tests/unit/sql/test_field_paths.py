"""Extraction of field paths from SQL text."""

from hypothesis import given
from hypothesis import strategies as st

from app.sql.identifiers import SqlIdentifiers

FIELD_NAMES = st.from_regex(r"f_[a-z]{1,5}", fullmatch=True)
NON_IDENTIFIER_TOKENS = st.sampled_from(
    ["'a.b -- c'", "/* x.y */", "-- z.z\n", "1.5e3", "'it''s'", "+", "::date", "\n"]
)


@given(
    st.lists(
        st.tuples(
            st.lists(FIELD_NAMES, min_size=1, max_size=3),
            st.sampled_from(["", "t.", "mine.", "u."]),
            st.booleans(),
            NON_IDENTIFIER_TOKENS,
        )
    )
)
def test_table_paths_ignore_literals_and_comments_and_follow_aliases(references):
    terms = [
        qualifier + ".".join(f'"{name.upper()}"' if is_quoted else name for name in path) + f" {token}"
        for path, qualifier, is_quoted, token in references
    ]
    table_paths = SqlIdentifiers.from_sql(f"select {', '.join(terms)} from t as mine join u on true").get_table_paths(
        "t", ["t", "u"]
    )
    assert {tuple(path) for path, qualifier, *_ in references if qualifier != "u."} <= set(table_paths)
    assert not {"a", "x", "z", "it"} & {name for path in table_paths for name in path}
