"""What a lock alert says, for each shape of incident."""

from tests.rules.boundaries import UNSEEN_ROOT
from tests.rules.simulation import WHERE, Simulation

INFO = (
    '_db_info{target="db", cancel_statement="STOP <id>", terminate_statement="END(<id>)", '
    'list_prepared_statement="LIST", roll_back_prepared_statement="UNDO <xid>"}'
)
OLDEST = "The oldest has waited for 42s. "
CANCEL_DDL = "`STOP 815` cancels the waiting DDL on orders that the rest queue behind; the root keeps its work."


def waiters(count=201, kind="metadata", seconds=42):
    return {
        INFO: 1,
        f'_db_lock_waiters{{target="db", kind="{kind}"}}': count,
        f'_db_lock_oldest_wait_seconds{{target="db", kind="{kind}"}}': seconds,
    }


def table(name="orders", count=201, kind="metadata"):
    return {f'_db_table_lock_waiters{{target="db", kind="{kind}", schema="shop", table="{name}"}}': count}


def ddl(role, session, name="orders"):
    return {f'_db_{role}_ddl_session_id{{target="db", schema="shop", table="{name}"}}': session}


def root(session, state="idle_in_transaction", *, count=1, held=201, name="orders", kind="metadata", user="app"):
    schema = "shop" if name else ""
    labels = f'{{target="db", kind="{kind}", schema="{schema}", table="{name}", user="{user}", state="{state}"}}'
    values = {"root_blocker_session_id": session, "root_blockers": count, "root_blocker_waiters": held}
    return {f"_db_{metric}{labels}": value for metric, value in values.items()} | root_sessions(count, kind)


def root_sessions(count, kind="metadata"):
    return {f'_db_root_sessions{{target="db", kind="{kind}"}}': count}


def idle(session, name="orders", kind="metadata"):
    return f"- session {session} (user app, idle in transaction), with a {kind} lock on shop.{name}"


def end(session):
    return f"`END({session})` ends the root session, which rolls back its transaction."


def says(series, summary, *lines, alert="MetadataLockPileUp", kind="metadata", simulation=None):
    labels = WHERE | {"target": "db", "kind": kind, "severity": "critical"}
    simulation = (simulation or Simulation()).given_steps([series] * 6)
    simulation.expect_alert(75, alert, labels, summary, "\n".join(lines)).run()


ON_ORDERS = "201 sessions of db wait for a metadata lock on shop.orders."
ONE_ROOT = f"{OLDEST}There is 1 root blocker:"
TWO_ROOTS = f"{OLDEST}There are 2 root blockers. The worst or oldest:"
PILE_UP = waiters() | table() | ddl("waiting", 815)


def test_it_names_the_table_and_root_and_leads_with_the_remedy_that_loses_nothing():
    says(PILE_UP | root(812), ON_ORDERS, ONE_ROOT, idle(812), CANCEL_DDL, end(812))


def test_a_huge_session_id_is_a_whole_number():
    huge = 2**53 - 1
    cancel = CANCEL_DDL.replace("815", "4294967296")
    says(PILE_UP | ddl("waiting", 2**32) | root(huge), ON_ORDERS, ONE_ROOT, idle(huge), cancel, end(huge))


def test_two_roots_in_one_series_are_counted_as_two():
    says(PILE_UP | root(812, count=2), ON_ORDERS, TWO_ROOTS, idle(812), CANCEL_DDL, end(812))


def test_two_tables_are_named_worst_first_with_the_root_of_each():
    series = PILE_UP | root(812) | table("users", 300) | root(900, name="users") | waiters(501) | root_sessions(2)
    summary = "501 sessions of db wait for a metadata lock on shop.users, shop.orders."
    says(series, summary, TWO_ROOTS, idle(812), idle(900, "users"), CANCEL_DDL, end(812), end(900))


def test_one_session_that_holds_two_tables_is_one_root_with_one_remedy():
    series = PILE_UP | root(812) | root(812, name="users")
    says(series, ON_ORDERS, ONE_ROOT, idle(812), idle(812, "users"), CANCEL_DDL, end(812))


def test_a_running_alter_is_cancelled_in_preference_to_one_that_waits_behind_it():
    says(
        PILE_UP | root(700, "active") | ddl("blocking", 700),
        ON_ORDERS,
        ONE_ROOT,
        "- session 700 (user app, active), with a metadata lock on shop.orders",
        "`STOP 700` cancels the running DDL that holds the lock, and loses only its progress.",
    )


def test_a_long_query_as_the_root_is_cancelled_before_its_session_is_ended():
    who = "- session 700 (user app, active), with a metadata lock on shop.orders"
    cancel = "`STOP 700` cancels the root's statement."
    says(PILE_UP | root(700, "active"), ON_ORDERS, ONE_ROOT, who, CANCEL_DDL, cancel, end(700))


def test_it_never_advises_ending_replication():
    who = "- session 9 (user system user, active), with a metadata lock on shop.orders"
    warning = "Session 9 is replication's or the server's own: do not end it."
    says(PILE_UP | root(9, "active", user="system user"), ON_ORDERS, ONE_ROOT, who, CANCEL_DDL, warning)


def test_a_root_whose_state_is_hidden_is_still_named():
    who = "- session 812 (user app, state unknown), with a metadata lock on shop.orders"
    says(waiters() | table() | root(812, "unknown"), ON_ORDERS, ONE_ROOT, who, end(812))


def test_a_prepared_transaction_is_never_called_session_zero():
    says(
        PILE_UP | root(0, "prepared", user=""),
        ON_ORDERS,
        ONE_ROOT,
        "- a prepared transaction, with a metadata lock on shop.orders",
        CANCEL_DDL,
        "`LIST` lists prepared transactions. `UNDO <xid>` rolls one back: ask its transaction manager first.",
    )


def test_with_no_view_of_the_locks_it_still_names_the_ddl_and_its_table():
    says(waiters() | ddl("waiting", 815), ON_ORDERS, OLDEST + UNSEEN_ROOT, CANCEL_DDL)


def test_the_root_of_an_unrelated_row_lock_is_not_blamed():
    series = waiters() | waiters(3, "row") | root(5, kind="row", held=3, name="users")
    says(series, "201 sessions of db wait for a metadata lock.", OLDEST + UNSEEN_ROOT)


def test_a_row_lock_at_the_head_of_the_chain_is_blamed():
    series = PILE_UP | waiters(1, "row") | root(5, kind="row", held=202)
    says(series, ON_ORDERS, ONE_ROOT, idle(5, kind="row"), CANCEL_DDL, end(5))


def test_a_global_lock_has_a_root_and_no_table():
    says(
        waiters(9, "global") | root(7, "idle", kind="global", name="", user="backup"),
        "9 sessions of db wait for a global lock.",
        ONE_ROOT,
        "- session 7 (user backup, idle), with a global lock",
        end(7),
        alert="ServerLockPileUp",
        kind="global",
    )


def test_a_row_pile_up_too_large_to_read_fires_with_no_age():
    series = {INFO: 1, '_db_lock_waiters{target="db", kind="row"}': 900}
    says(series, "900 sessions of db wait for a row lock.", UNSEEN_ROOT, alert="RowLockPileUp", kind="row")


def test_it_never_quotes_a_session_of_a_namesake_in_another_cluster():
    elsewhere = Simulation().given_steps([waiters(1) | root(666) | ddl("waiting", 667)] * 6, cluster="us")
    says(PILE_UP | root(812), ON_ORDERS, ONE_ROOT, idle(812), CANCEL_DDL, end(812), simulation=elsewhere)


def test_names_full_of_quotes_and_braces_stay_text():
    where = {"namespace": 'a"b\\ {{x}} %s'}
    labels = WHERE | where | {"target": "db", "kind": "metadata", "severity": "critical"}
    name = "{{ $1 %d '"
    simulation = Simulation().given_steps([waiters() | table(name) | root(812, name=name)] * 3, **where)
    text = "\n".join((ONE_ROOT, idle(812, name), end(812)))
    simulation.expect_alert(30, "MetadataLockPileUp", labels, ON_ORDERS.replace("orders", name), text).run()


def test_a_change_of_table_and_root_does_not_restart_the_alert():
    simulation = Simulation().given_steps([waiters()] * 5)
    simulation.given(dict.fromkeys(table() | root(1), "9 stale")).given(dict.fromkeys(table("users"), "_ 9x4"))
    simulation.expect_firing(15, "MetadataLockPileUp", severity="critical").run()
