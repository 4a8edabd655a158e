"""Sorts a redacted statement into a form, which says what cancelling it costs. Each engine has its own list.

What matches no form is never harmless. tests/remedies cancels every harmless form on real servers.
"""

import re
from collections.abc import Mapping

from poolwatch.databases.redaction import CUT
from poolwatch.model.database import UNKNOWN_FORM, Cost, Form

NAME = r"[\w$?]+(?:\.[\w$?]+){0,2}"  # For patterns, in which a quoted name reads as N.

SELECT = Form("SELECT", Cost.NONE)
PARTLY_SEEN = Form("statement", Cost.HALF_DONE, "Only part of it can be read, so it may leave work half done.")
_LOCKS_ROWS = Form("SELECT", Cost.ROLLBACK, "It locks rows, so it is part of a write, which fails.")
_STORES = Form("SELECT", Cost.HALF_DONE, "It stores its result, and may leave that half done.")
_CALLS = Form("SELECT", Cost.HALF_DONE, "It calls a function that may write, so it may leave work half done.")

_QUOTED = re.compile(r'(?:`[^`]*+`)+|(?:"[^"]*+")+')
_BEFORE_BRACKET = re.compile(r"(?<![\w$?.])(?:PG_CATALOG\.)?([\w$?.]++) ?\(")
_LOCKING = re.compile(r"\b(?:FOR (?:NO KEY |KEY )?(?:UPDATE|SHARE)|LOCK IN SHARE MODE)\b")
# What may stand before a bracket in a statement that only reads: keywords, types, and built-in functions.
_ONLY_READS = re.compile(
    r"""SELECT|DISTINCT|FROM|JOIN|LATERAL|ON|USING|WHERE|HAVING|BY|AS|MATERIALIZED|UNION|INTERSECT|EXCEPT|ALL|ANY|SOME
    |AND|OR|NOT|IN|EXISTS|BETWEEN|LIKE|CASE|WHEN|THEN|ELSE|OVER|FILTER|GROUP|ROLLUP|VALUES|ROW|ARRAY|INDEX|PARTITION
    |LIMIT|OFFSET|INTERVAL|MATCH|AGAINST|CAST|CONVERT|CHAR|VARCHAR|DECIMAL|NUMERIC|DATE|TIME|DATETIME|TIMESTAMP
    |COUNT|SUM|AVG|MIN|MAX|STDDEV|VARIANCE|GROUP_CONCAT|STRING_AGG|ARRAY_AGG|BOOL_AND|BOOL_OR|PERCENTILE_CONT
    |ROW_NUMBER|RANK|DENSE_RANK|NTILE|LAG|LEAD|FIRST_VALUE|LAST_VALUE|COALESCE|NULLIF|IF|IFNULL|ISNULL|GREATEST|LEAST
    |ABS|ROUND|FLOOR|CEIL|CEILING|MOD|POWER|SQRT|RAND|RANDOM|LOWER|UPPER|LENGTH|CHAR_LENGTH|CONCAT|CONCAT_WS|SUBSTR
    |SUBSTRING|SUBSTRING_INDEX|SPLIT_PART|LEFT|RIGHT|TRIM|REPLACE|REPEAT|POSITION|LOCATE|FIND_IN_SET|MD5|SHA2|HEX
    |NOW|CURDATE|EXTRACT|YEAR|MONTH|DAY|HOUR|DATE_(?:ADD|SUB|FORMAT|TRUNC|PART)|DATEDIFF|TIMESTAMPDIFF|CONVERT_TZ
    |UNIX_TIMESTAMP|FROM_UNIXTIME|TO_(?:CHAR|DATE|TIMESTAMP|JSONB?|TSVECTOR|TSQUERY)|UNNEST|GENERATE_SERIES
    |JSONB?_(?:EXTRACT|UNQUOTE|CONTAINS|OBJECT|ARRAYAGG|AGG|BUILD_OBJECT|ARRAY_ELEMENTS)|SLEEP|PG_SLEEP""",
    re.VERBOSE,
)


def clearing(name: str) -> Form:
    """Of a statement that takes something out of a script's way. No server shows whether its client stops at errors."""
    harm = (
        "That may leave work half done: a script that goes on after the error, as a restore does, would load its data"
        " on top of the old."
    )
    return Form(name, Cost.HALF_DONE, harm, "If a script runs it, stop the script first.")


def match_form(statement: str, forms: Mapping[str, Form]) -> Form:
    """The first whose pattern matches the whole statement, in capitals and with its brackets emptied."""
    depth, outline = 0, []
    for piece in re.split(r"([()])", _normalised(statement)):
        depth -= piece == ")"
        if depth <= 0:
            outline.append(piece)
        depth += piece == "("
    text = "".join(outline)
    return next((form for pattern, form in forms.items() if re.fullmatch(pattern, text)), UNKNOWN_FORM)


def select_form(statement: str) -> Form:
    text = _normalised(statement)
    if text.endswith(CUT):
        return PARTLY_SEEN
    if re.search(r"\bINTO\b", text):
        return _STORES
    if not all(map(_ONLY_READS.fullmatch, _BEFORE_BRACKET.findall(text))):
        return _CALLS
    return _LOCKS_ROWS if _LOCKING.search(text) else SELECT


def _normalised(statement: str) -> str:
    words = _QUOTED.sub(" N ", statement).upper().split()
    return " ".join(words).replace(" .", ".").replace(". ", ".").rstrip("; ")
