"""Extract the identifiers from SQL, so that a table loads only the fields that the SQL references.

The result may include identifiers that are not column references.
"""

import re
from dataclasses import dataclass

IDENTIFIER = r'(?:"(?:[^"]|"")+"|[^\W\d]\w*)'
TOKEN_PATTERN = re.compile(
    rf"""'(?:[^']|'')*'|--[^\n]*|/\*.*?(?:\*/|$)|\d[\w.]*
    |(?P<path>{IDENTIFIER}(?:\s*\.\s*(?:{IDENTIFIER}|\*))*)(?P<call>\s*\()?|(?P<symbol>::|\S)""",
    re.VERBOSE | re.DOTALL,
)
# After these tokens, * is a column wildcard and not a multiplication.
WILDCARD_PREDECESSORS = ("select", "distinct", ",")
# After these tokens, an identifier is an alias or a type and not a column reference.
NON_REFERENCE_PREDECESSORS = ("as", "::")

IdentifierPath = tuple[str, ...]  # The parts of a dotted identifier, case-folded because DuckDB ignores case.
WILDCARD: IdentifierPath = ("*",)


@dataclass(frozen=True)
class SqlIdentifiers:
    """The dotted identifiers and the possible table aliases of one SQL statement."""

    paths: list[IdentifierPath]
    aliases: dict[str, set[str]]  # Maps each identifier to its direct successors, which may be table aliases.

    @classmethod
    def from_sql(cls, sql: str) -> SqlIdentifiers:
        """Tokenize `sql`, skipping string literals, numbers and comments."""
        paths: list[IdentifierPath] = []
        aliases: dict[str, set[str]] = {}
        previous_token = previous_name = ""
        for token in TOKEN_PATTERN.finditer(sql.casefold()):
            if symbol := token["symbol"]:
                if symbol == "*" and previous_token in WILDCARD_PREDECESSORS:
                    paths.append(WILDCARD)
                previous_token, previous_name = symbol, ""
            elif token["path"]:
                path = _split_path(token["path"])
                # The last part of a call is the function's name.
                column_path, last_token = (path[:-1], "(") if token["call"] else (path, path[-1])
                if column_path and previous_token not in NON_REFERENCE_PREDECESSORS:
                    paths.append(column_path)
                previous_token = last_token
                if last_token != "as":
                    aliases.setdefault(previous_name, set()).add(path[0])
                    previous_name = last_token
        return cls(list(dict.fromkeys(paths)), aliases)

    def get_table_paths(self, table: str, all_tables: list[str]) -> list[IdentifierPath]:
        """Return the paths that may reference a column of `table`.

        The first part of a path may be a qualifier, so a path can be returned both with and without that part.
        """
        qualifiers = self._get_qualifiers([table])
        all_qualifiers = qualifiers | self._get_qualifiers(all_tables)
        other_qualifiers = all_qualifiers - qualifiers
        unqualified = [path for path in self.paths if len(path) == 1 or path[0] not in all_qualifiers]
        qualified = [path[1:] for path in self.paths if len(path) > 1 and path[0] not in other_qualifiers]
        return unqualified + qualified

    def _get_qualifiers(self, tables: list[str]) -> set[str]:
        names = {table.casefold() for table in tables}
        return names.union(*(self.aliases.get(name, ()) for name in names))


def _split_path(text: str) -> IdentifierPath:
    return tuple(part.strip('"') for part in re.findall(rf"{IDENTIFIER}|\*", text))
