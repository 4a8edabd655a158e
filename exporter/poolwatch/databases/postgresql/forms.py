"""What cancelling each form of statement costs on PostgreSQL, apart from the transaction block around it."""

import re
from collections.abc import Sequence

from poolwatch.databases.forms import NAME, PARTLY_SEEN, clearing, match_form, select_form
from poolwatch.databases.redaction import CUT
from poolwatch.databases.statements import kind_of
from poolwatch.model.database import UNKNOWN_FORM, Cost, Form

ALTER_ACTIONS = ("ADD", "ALTER", "VALIDATE", "SET")
_ACTION = rf"(?:{'|'.join(ALTER_ACTIONS)})\b(?! SCHEMA\b)[^,]*+"

_RESTORE = Form(
    "statement of pg_restore",
    Cost.HALF_DONE,
    "That leaves the restore half done: it goes on after the error, and may load its data on top of the old.",
    "Stop pg_restore first, and run it again from the start.",
)

# CONCURRENTLY commits as it goes. It may stand among options in brackets, so these are matched apart.
_CONCURRENT_FORMS = {
    r"(?:CREATE (?:UNIQUE )?INDEX|REINDEX)\b.*": Form(
        "concurrent index build",
        Cost.HALF_DONE,
        "That leaves an invalid index, which slows writes, and which IF NOT EXISTS would keep.",
        "Then drop the invalid index with DROP INDEX CONCURRENTLY, before building it again.",
    ),
    r"DROP INDEX .*": Form(
        "concurrent DROP INDEX",
        Cost.HALF_DONE,
        "That can leave the index invalid, so that no query uses it.",
        "Then run it again, to finish the drop.",
    ),
    r"ALTER TABLE .* DETACH PARTITION .*": Form(
        "concurrent DETACH",
        Cost.DAMAGE,
        "That leaves the partition half detached: its rows are gone from the parent, and a rerun fails.",
        "Then finish it with DETACH PARTITION ... FINALIZE, and attach it again if its rows are needed.",
    ),
}
FORMS = {
    rf"ALTER TABLE (?:IF EXISTS )?(?:ONLY )?{NAME} {_ACTION}(?:, ?{_ACTION})*": Form("ALTER", Cost.NONE),
    r"CREATE (?:UNIQUE )?INDEX .*": Form("CREATE INDEX", Cost.NONE),
    r"DROP .*": clearing("DROP"),
    r"TRUNCATE .*": clearing("TRUNCATE"),
    r"ALTER .*\b(?:DROP|RENAME|DETACH|SET SCHEMA)\b.*": clearing("ALTER"),
    r"REINDEX ?(?:\(\) ?)?(?:INDEX|TABLE) .*": Form("REINDEX", Cost.NONE),
    r"VACUUM\b.*": Form("VACUUM", Cost.NONE),
    r"CLUSTER\b.*": Form("CLUSTER", Cost.NONE),
    r"REFRESH MATERIALIZED VIEW .*": Form("REFRESH", Cost.NONE),
    r"LOCK .*": Form("LOCK", Cost.EMPTY_TRANSACTION),  # It runs only in a block.
    r"COPY\b.* TO STDOUT\b.*": Form("export", Cost.BACKUP, "The dump or export fails, and must be run again."),
    r"(?:INSERT|UPDATE|DELETE|MERGE|WITH|COMMENT|GRANT|REVOKE) .*|COPY .* FROM .*"
    r"|(?:ALTER|CREATE) (?!DATABASE|TABLESPACE|SUBSCRIPTION|SYSTEM).*": Form(
        "change", Cost.ROLLBACK, "What it has changed is rolled back."
    ),
}
_PREAMBLE = re.compile(r"(?:BEGIN|START TRANSACTION|SET)\b", re.IGNORECASE)


def form_of(statements: Sequence[str], program: str = "") -> Form:
    """Of statements that were sent at once, the costliest. The server does not say which is running."""
    if program == "pg_restore":
        return _RESTORE
    if statements and statements[-1].endswith(CUT):
        return PARTLY_SEEN
    if statements and statements[-1].upper() in ("COMMIT", "END"):
        statements = statements[:-1]
    forms = (_single_form(one) for one in statements if not _PREAMBLE.match(one))
    return max(forms, key=lambda form: form.cost, default=UNKNOWN_FORM)


def _single_form(statement: str) -> Form:
    if kind_of(statement) == "select":
        return select_form(statement)
    return match_form(statement, _CONCURRENT_FORMS if "CONCURRENTLY" in statement.upper() else FORMS)
