"""What cancelling each form of statement costs on MySQL and MariaDB. A table's engine cannot be read safely."""

import re

from poolwatch.databases.forms import NAME, clearing, match_form, select_form
from poolwatch.databases.statements import kind_of
from poolwatch.model.database import Cost, Form

ALTER_ACTIONS = ("ADD", "MODIFY", "ALTER", "CONVERT", "ENGINE", "FORCE", "ALGORITHM", "LOCK")
_ACTION = rf"(?:{'|'.join(ALTER_ACTIONS)})\b(?![^,]*\bPARTITION(?:ING)?\b)[^,]*+"
_CHECK_TABLE = "Then run CHECK TABLE, and REPAIR TABLE if it is marked as crashed."

# The server shows one statement at a time, and no ending turns one of the harmless ones into another form.
FORMS = {
    rf"ALTER TABLE {NAME} {_ACTION}(?:, ?{_ACTION})*": Form("ALTER", Cost.NONE),
    r"CREATE (?:UNIQUE )?INDEX .*": Form("CREATE INDEX", Cost.NONE),
    r"DROP .*": clearing("DROP"),
    r"RENAME .*": clearing("RENAME"),
    r"TRUNCATE .*": clearing("TRUNCATE"),
    r"LOCK TABLES? .*": Form("LOCK", Cost.NONE, only_while_waiting=True),
    r"CREATE OR REPLACE TABLE .*": Form(
        "CREATE OR REPLACE",
        Cost.DAMAGE,
        "It drops the old table first, so the table can be lost for good.",
        "Then restore the table, or run the statement again.",
    ),
    r"(?:REPAIR|OPTIMIZE) .*|ALTER .*\b(?:(?:REPAIR|OPTIMIZE) PARTITION|ENABLE KEYS)\b.*": Form(
        "table rebuild", Cost.DAMAGE, "That can leave a MyISAM or Aria table marked as crashed.", _CHECK_TABLE
    ),
    r"ALTER TABLE .*\b(?:DROP|RENAME|CHANGE|TRUNCATE)\b.*": clearing("ALTER"),
    r"(?:INSERT|UPDATE|DELETE|REPLACE|LOAD) .*": Form(
        "write",
        Cost.HALF_DONE,
        "InnoDB undoes it, but in other tables, such as MyISAM's, it may leave work half done.",
    ),
    r"FLUSH .*\bWITH READ LOCK|BACKUP .*|LOCK INSTANCE FOR BACKUP": Form(
        "backup lock", Cost.BACKUP, "Backups take this lock, and fail without it."
    ),
}


def form_of(statement: str) -> Form:
    if kind_of(statement) == "select":
        return select_form(statement)
    return match_form(re.sub(r"(?i)\ASET STATEMENT .*? FOR ", "", statement), FORMS)
