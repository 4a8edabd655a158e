import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolwatch.databases.redaction import MYSQL, POSTGRESQL, redact
from poolwatch.databases.statements import kind_of, tables_in

SECRET = "zq7"
# Text in which the secret sits among everything that could end a literal or a comment early.
awkward = st.lists(
    st.sampled_from([SECRET, "'", '"', "`", "\\", "$", "$$", "$a$", "/*", "*/", "--", "#", "\n", "\r", " ", "é", "!"]),
    max_size=8,
).map("".join)


def doubled(quote):
    return awkward.map(lambda text: quote + text.replace(quote, quote * 2) + quote)


def backslashed(quote, prefix=""):
    return awkward.map(lambda text: prefix + quote + text.replace("\\", "\\\\").replace(quote, "\\" + quote) + quote)


def without(*parts):
    return awkward.filter(lambda text: not any(part in text for part in parts))


numbers = st.sampled_from(["777", "7.7e-7", ".7", "0x7f7", "-7", "7_7"])
mysql_comments = st.one_of(
    without("*/").map(lambda text: f"/* {text} */"),
    without("\n").map(lambda text: f"-- {text}\n"),
    without("\n").map(lambda text: f"#{text}\n"),
)
mysql_statements = st.one_of(
    st.lists(st.one_of(*strings, numbers, mysql_comments, st.just("`a'b`"), strings[0].map("/*!50000 {} */".format)))
    for strings in [(doubled("'"), doubled('"')), (backslashed("'"), backslashed('"'))]
)
postgresql_statements = st.lists(
    st.one_of(
        doubled("'"),
        backslashed("'", "E"),
        numbers,
        without("$$").map(lambda text: f"$${text} $$"),
        awkward.map(lambda text: f"$t€g${text}$t€g$"),
        without("*/", "/*").map(lambda text: f"/* /* {text} */ {text} */"),
        without("\n", "\r").map(lambda text: f"--{text}\n"),
        st.sampled_from(['"a\'b"', "a$b$", "$1", "#"]),
    )
)


@pytest.mark.parametrize(
    ("syntax", "statements"),
    [(MYSQL, mysql_statements), (POSTGRESQL, postgresql_statements)],
    ids=["mysql", "postgresql"],
)
@given(data=st.data())
def test_no_part_of_a_literal_or_comment_survives_wherever_the_statement_is_cut(syntax, statements, data):
    statement = "SELECT " + " , ".join(data.draw(statements))
    for length in range(len(statement) + 1):
        assert set(redact(statement[:length], syntax)).isdisjoint(SECRET)


@pytest.mark.parametrize(
    ("syntax", "statement", "shown"),
    [
        (
            MYSQL,
            "SELECT a1,\n `b 'c` FROM t2 WHERE x='it''s' AND y=\"z\"",
            "SELECT a1, `b 'c` FROM t2 WHERE x=? AND y=?",
        ),
        (MYSQL, "/* user=ann */ DO x'ff', 1--1 # why", "DO x?, ?--?"),
        (MYSQL, "/*!40000 ALTER TABLE `t` DISABLE KEYS */", "ALTER TABLE `t` DISABLE KEYS"),
        (MYSQL, "DELETE FROM t WHERE id IN (1, 2,3, 4, 5)", "DELETE FROM t WHERE id IN (?, …)"),
        (MYSQL, "ALTER TABLE `注文` ADD `a` CHAR(9)", "ALTER TABLE `注文` ADD `a` CHAR(?)"),
        (
            MYSQL,
            "SELECT `?`?[??` FROM t WHERE a = 7 OR s = 'x' ORDER BY `id`",
            "SELECT `?`?[??` FROM t WHERE a = ? OR s = …",
        ),
        (MYSQL, "SELECT [it's] FROM t WHERE s = 'x'", "SELECT [it…"),
        (MYSQL, r"DO 'C:\', 'secret'", "DO …"),
        (MYSQL, r"DO 'a\\', 'b\n', c", "DO ?, ?, c"),
        (
            POSTGRESQL,
            'SELECT "A" FROM t WHERE a = $1 AND b = $x$ $$ $x$ # 3',
            'SELECT "A" FROM t WHERE a = $1 AND b = ? # ?',
        ),
    ],
)
def test_the_shape_of_a_statement_is_kept(syntax, statement, shown):
    assert redact(statement, syntax) == shown


@pytest.mark.parametrize(
    "piece", ["'", "''", "/*", "/*!", "/*!`a`", "$a", "$a$ ", "\\", "`", "1e", "?,", "-", "é`", "["]
)
@pytest.mark.parametrize("syntax", [MYSQL, POSTGRESQL], ids=["mysql", "postgresql"])
@pytest.mark.timeout(30)
def test_a_megabyte_of_one_awkward_piece_does_not_hang(piece, syntax):
    assert redact(f"DO {piece * (1_000_000 // len(piece))}", syntax).startswith("DO")


@pytest.mark.parametrize(
    ("statement", "kind", "tables"),
    [
        ("alter table `my``t` add a int, add b int", "ddl", ["my`t"]),
        ("CREATE UNIQUE INDEX i ON other.t (a, b)", "ddl", ["other.t"]),
        ("DROP TABLE IF EXISTS a, b", "ddl", ["a", "b"]),
        ("TRUNCATE TABLE t", "ddl", ["t"]),
        ("SET STATEMENT lock_wait_timeout=? FOR ALTER TABLE t FORCE", "ddl", ["t"]),
        ("VACUUM (SKIP_DATABASE_STATS, FULL) public.t;", "ddl", []),
        ("vacuum(full,analyze) t", "ddl", []),
        ("VACUUM (FULL false, ANALYZE) t", "other", []),
        ("VACUUM (ANALYZE) full_names", "other", []),
        ("LOCK TABLES a READ, b WRITE", "lock", ["a", "b"]),
        ("FLUSH TABLES WITH READ LOCK", "lock", []),
        (
            "SELECT created, REPLACE(x, y, z) FROM a x, b JOIN c ON x.i = c.i WHERE d IN (e, f)",
            "select",
            ["a", "b", "c"],
        ),
        ("(SELECT a FROM (SELECT b, c FROM t) s) FOR UPDATE NOWAIT", "select", ["t"]),
        ("WITH x AS (SELECT ?) DELETE FROM t", "other", ["t"]),
        ("INSERT IGNORE INTO t (a, b) VALUES (?) ON DUPLICATE KEY UPDATE a = ?, b = ?", "other", ["t"]),
        ("UPDATE a, b SET x = ?, y = ?", "other", ["a", "b"]),
        ("SELECT EXTRACT(YEAR FROM created_at), TRIM(BOTH ? FROM (name)) FROM t", "select", ["t"]),
        ("SELECT SUBSTRING((SELECT a FROM u) FROM n FOR ?) FROM t WHERE a IS DISTINCT FROM b", "select", ["u", "t"]),
        ("WITH x AS (DELETE FROM u) SELECT ? FROM t", "other", ["u", "t"]),
        ("created_by", "other", []),
    ],
)
def test_a_statements_kind_and_tables_are_recognised(statement, kind, tables):
    found = [name if schema == "default" else f"{schema}.{name}" for schema, name in tables_in(statement, "default")]
    assert (kind_of(statement), found) == (kind, tables)
