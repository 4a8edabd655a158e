"""Removes literals and comments from SQL, which may be cut short anywhere.

Another session's quoting mode and character set cannot be seen. Where two readings are possible, the rest is cut.
"""

import re

CUT = "…"

# Groups are atomic rather than possessive, which Python matched wrongly before 3.11.5.
# No backslash stands before a quote, so it ends in the same place whether or not backslashes escape.
_STRING = r"{0}(?>(?:[^{0}\\]|\\[^{0}]|{0}{0})*){0}"
_NUMBER = r"(?<![\w$])(?:\d|\.\d)(?>(?:[eE][-+]\d|[\w.])*)"
_SINGLE, _DOUBLE = _STRING.format("'"), _STRING.format('"')

# In cp932, gbk and big5, a backtick can be the second byte of a character, whose first may show as ?.
# Under sql_mode=MSSQL, brackets quote names. After either, nobody can tell where a name ends.
_FOREIGN = r"(?<=[?\x80-\U0010ffff])"
MYSQL = re.compile(
    rf"""(?P<doubtful>(?:{_FOREIGN}`|`[^`]*+{_FOREIGN}`|\[).*)
    |(?P<name>`[^`]*+`)
    |(?P<literal>{_SINGLE}|{_DOUBLE}|{_NUMBER})
    |/\*M?!\d*+(?P<code>(?>(?:(?!\*/|/\*|--)[^'"\#`]|`\w*+`)*))\*/  # The server may run such a comment.
    |(?P<comment>/\*(?!M?!).*?\*/|(?:\#|--(?=[\x00-\x20\x7f]|\Z))[^\n]*+)
    |(?:['"`]|/\*|(?<![\w$])\$\w*+\$).*""",
    re.VERBOSE | re.DOTALL,
)
_TAG = r"(?<![\w$\x80-\U0010ffff])\$(?!\d)[\w\x80-\U0010ffff]*+\$"
POSTGRESQL = re.compile(
    rf"""(?P<name>"[^"]*+")
    |(?P<literal>{_SINGLE}|{_NUMBER}|(?P<tag>{_TAG}).*?(?P=tag))
    |(?P<comment>/\*(?:(?!/\*).)*?\*/|--[^\n\r]*+)  # Comments nest, so one that holds another is left to the cut.
    |(?:['"]|/\*|{_TAG}).*""",
    re.VERBOSE | re.DOTALL,
)

_MAY_OPEN_LITERAL = re.compile(r"""(?:['"#$]|--|/\*).*""", re.DOTALL)
_LIST = re.compile(r"\?(?: ?, ?\?){3,}")


def redact(statement: str, syntax: re.Pattern[str], *, is_cut: bool = False) -> str:
    """One line, with ? for each literal. `syntax` is MYSQL or POSTGRESQL."""

    def replace(token: re.Match[str]) -> str:
        match token.lastgroup:
            case "name":
                return token[0]
            case "doubtful":
                return re.sub(_NUMBER, "?", _MAY_OPEN_LITERAL.sub(CUT, token[0]))
            case "literal":
                return "?"
            case "code":
                return f" {syntax.sub(replace, token['code'])} "
            case "comment":
                return " "
        return CUT

    text = _LIST.sub(f"?, {CUT}", " ".join(syntax.sub(replace, statement).split()))
    return text + CUT if is_cut and text and not text.endswith(CUT) else text
