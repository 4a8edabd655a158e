"""What a lock alert says, for each shape of incident."""

from tests.rules.boundaries import UNSEEN_ROOT
from tests.rules.shipped import ALERTS
from tests.rules.simulation import WHERE, Simulation

OLDEST = "The oldest has waited for 42s. "


def waiters(count=201, kind="metadata", seconds=42):
    return {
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


def remedy(rank, statement, session, effect, *, name="orders", pile_up=1, kind="metadata"):
    place = f'kind="{kind}", pile_up="{pile_up}", rank="{rank}", schema="shop", table="{name}"'
    return {f'_db_remedy_session_id{{target="db", {place}, statement="{statement}", effect="{effect}"}}': session}


def says(series, summary, *lines, alert="MetadataLockPileUp", kind="metadata", simulation=None):
    labels = WHERE | {"target": "db", "kind": kind, "severity": "critical"}
    simulation = (simulation or Simulation()).given_steps([series] * 6)
    simulation.expect_alert(75, alert, labels, summary, "\n".join(lines)).run()


ON_ORDERS = "201 sessions of db wait for a metadata lock on shop.orders."
ONE_ROOT = f"{OLDEST}There is 1 root blocker:"
TWO_ROOTS = f"{OLDEST}There are 2 root blockers. The worst or oldest:"
PILE_UP = waiters() | table()
CHOOSE = "Choose one for orders, the cheapest first:"


def test_it_names_the_table_and_root_and_prints_the_exporters_remedies_in_their_order():
    remedies = remedy(3, "A <id>;", 7, "Worst.") | remedy(1, "Z(<id>);", 815, "Best.") | remedy(2, "", 812, "Wait.")
    lines = "- `Z(815);` Best.", "- Wait.", "- `A 7;` Worst."
    says(PILE_UP | root(812) | remedies, ON_ORDERS, ONE_ROOT, idle(812), CHOOSE, *lines)


def test_each_pile_up_of_its_own_kind_has_a_choice_of_its_own():
    series = PILE_UP | root(812) | remedy(1, "", 1, "Of a row.", kind="row")
    for pile_up, name in ((2, "accounts"), (1, "orders")):
        for rank, effect in ((2, "Or."), (1, name)):
            series |= remedy(rank, "", 1, effect, name=name, pile_up=pile_up)
    second = CHOOSE.replace("orders", "accounts"), "- accounts", "- Or."
    says(series, ON_ORDERS, ONE_ROOT, idle(812), CHOOSE, "- orders", "- Or.", *second)


def test_it_says_which_program_the_root_is_and_what_it_has_changed():
    labels = 'target="db", kind="metadata", schema="shop", table="orders", user="app", state="idle_in_transaction"'
    series = PILE_UP | root(812) | root(9, name="users") | root_sessions(2)
    series[f'_db_root_blocker_program_info{{{labels}, program="psql"}}'] = 1
    series[f"_db_root_blocker_rows_changed{{{labels}}}"] = 4
    who = idle(812).replace("idle in transaction", "program psql, idle in transaction, rows changed: 4")
    says(series, ON_ORDERS, TWO_ROOTS, who, idle(9, "users"))


def held(session, server="s1", site="billing.py:41", operation="POST /pay"):
    labels = f'pool="main", server="{server}", operation="{operation}", site="{site}", rank="1"'
    return [{f"_connection_pool_held_session_id{{{labels}}}": session}] * 6


ON_A_SERVER = PILE_UP | root(812)
ON_A_SERVER |= {f'_db_root_blocker_server_session_id{{target="db", server="{one}"}}': 812 for one in ("s1", "s1-ipv6")}


def test_it_names_the_one_instance_operation_and_line_that_hold_the_root():
    simulation = Simulation().given_steps(held(812), job="web", instance="b:1", namespace="apps")
    simulation.given_steps(held(9, site="innocent.py:1"), job="web", instance="c:1")
    simulation.given_steps(held(812, server="s2"), job="web", instance="d:1")
    simulation.given_steps(held(812), job="web", instance="e:1", cluster="us")
    holder = f"{idle(812)}, held by web (b:1) in POST /pay at billing.py:41"
    says(ON_A_SERVER, ON_ORDERS, ONE_ROOT, holder, simulation=simulation)


def test_it_names_no_holder_when_two_claim_the_session():
    simulation = Simulation().given_steps(held(812), instance="b:1").given_steps(held(812), instance="c:1")
    says(ON_A_SERVER, ON_ORDERS, ONE_ROOT, idle(812), simulation=simulation)


def test_a_huge_session_id_is_a_whole_number():
    huge = 2**53 - 1
    says(
        PILE_UP | root(huge) | remedy(1, "<id>", huge, "E."), ON_ORDERS, ONE_ROOT, idle(huge), CHOOSE, f"- `{huge}` E."
    )


def test_two_roots_in_one_series_are_counted_as_two():
    says(PILE_UP | root(812, count=2), ON_ORDERS, TWO_ROOTS, idle(812))


def test_two_tables_are_named_worst_first_with_the_root_of_each():
    series = PILE_UP | root(812) | table("users", 300) | root(900, name="users") | waiters(501) | root_sessions(2)
    summary = "501 sessions of db wait for a metadata lock on shop.users, shop.orders."
    says(series, summary, TWO_ROOTS, idle(812), idle(900, "users"))


def test_one_session_that_holds_two_tables_is_one_root():
    series = PILE_UP | root(812) | root(812, name="users")
    says(series, ON_ORDERS, ONE_ROOT, idle(812), idle(812, "users"))


def test_a_root_whose_state_is_hidden_is_still_named():
    who = "- session 812 (user app, state unknown), with a metadata lock on shop.orders"
    says(waiters() | table() | root(812, "unknown"), ON_ORDERS, ONE_ROOT, who)


def test_a_prepared_transaction_is_never_called_session_zero():
    says(
        PILE_UP | root(0, "prepared", user=""),
        ON_ORDERS,
        ONE_ROOT,
        "- a prepared transaction, with a metadata lock on shop.orders",
    )


def test_with_no_view_of_the_locks_it_still_names_the_ddl_and_its_table():
    says(waiters() | ddl("waiting", 815), ON_ORDERS, OLDEST + UNSEEN_ROOT)


def test_the_root_of_an_unrelated_row_lock_is_not_blamed():
    series = waiters() | waiters(3, "row") | root(5, kind="row", held=3, name="users")
    says(series, "201 sessions of db wait for a metadata lock.", OLDEST + UNSEEN_ROOT)


def test_a_row_lock_at_the_head_of_the_chain_is_blamed():
    series = PILE_UP | waiters(1, "row") | root(5, kind="row", held=202)
    says(series, ON_ORDERS, ONE_ROOT, idle(5, kind="row"))


def test_a_global_lock_has_a_root_and_no_table():
    says(
        waiters(9, "global") | root(7, "idle", kind="global", name="", user="backup"),
        "9 sessions of db wait for a global lock.",
        ONE_ROOT,
        "- session 7 (user backup, idle), with a global lock",
        alert="ServerLockPileUp",
        kind="global",
    )


def test_a_row_pile_up_too_large_to_read_fires_with_no_age():
    series = {'_db_lock_waiters{target="db", kind="row"}': 900}
    says(series, "900 sessions of db wait for a row lock.", UNSEEN_ROOT, alert="RowLockPileUp", kind="row")


def test_it_never_quotes_a_session_of_a_namesake_in_another_cluster():
    elsewhere = Simulation().given_steps([waiters(1) | root(666) | remedy(1, "<id>", 667, "E.")] * 6, cluster="us")
    says(PILE_UP | root(812), ON_ORDERS, ONE_ROOT, idle(812), simulation=elsewhere)


def test_names_full_of_quotes_and_braces_stay_text():
    where = {"namespace": 'a"b\\ {{x}} %s'}
    labels = WHERE | where | {"target": "db", "kind": "metadata", "severity": "critical"}
    name = "{{ $1 %d '"
    simulation = Simulation().given_steps([waiters() | table(name) | root(812, name=name)] * 3, **where)
    text = "\n".join((ONE_ROOT, idle(812, name)))
    simulation.expect_alert(30, "MetadataLockPileUp", labels, ON_ORDERS.replace("orders", name), text).run()


def test_labels_that_an_evaluator_adds_to_the_alerts_own_do_not_empty_the_text():
    """Newer versions of vmalert do, before they expand the text."""
    shipped = next(rule for rule in ALERTS if rule["alert"] == "MetadataLockPileUp")
    expr, added = "poolwatch_db_lock_waiters + 0", {"alertname": "Added", "alertgroup": "locks", "severity": "critical"}
    for label, value in added.items():
        expr = f'label_replace({expr}, "{label}", "{value}", "", "")'
    rule = {"alert": "Added", "expr": expr, "annotations": shipped["annotations"] | {"runbook_url": "#added"}}
    labels, text = WHERE | added | {"target": "db", "kind": "metadata"}, f"{ONE_ROOT}\n{idle(812)}"
    Simulation(rule).given_steps([PILE_UP | root(812)]).expect_alert(0, "Added", labels, ON_ORDERS, text, "").run()


def test_a_change_of_table_and_root_does_not_restart_the_alert():
    simulation = Simulation().given_steps([waiters()] * 5)
    simulation.given(dict.fromkeys(table() | root(1), "9 stale")).given(dict.fromkeys(table("users"), "_ 9x4"))
    simulation.expect_firing(15, "MetadataLockPileUp", severity="critical").run()
