import pytest

from poolwatch.databases.engine import QueryError
from poolwatch.databases.target import TaskTable
from tests.databases.mysql.looking import account, reader_for


@pytest.fixture
def jobs(stock):
    stock.execute(
        "CREATE TABLE jobs (id INT PRIMARY KEY, status VARCHAR(20) DEFAULT 'done', at DATETIME, KEY k (status, at))",
        "INSERT INTO jobs VALUES (1, 'new', NOW() - INTERVAL 1 HOUR), (2, 'new', NOW()), (3, 'running', NULL)",
    )
    stock.fill("jobs", 1000)
    return TaskTable(stock.schema, "jobs", "status", "at", pending=("new", "retry"), working=("running",))


def sample(stage, table, url=None):
    with reader_for(stage.server, url or stage.server.app_url) as reader:
        return reader.task_table(table)


def left_behind(stage, session):
    running = stage.execute(
        f"SELECT INFO FROM information_schema.PROCESSLIST WHERE ID = {session} AND INFO IS NOT NULL"
    )
    return running + stage.execute(f"SELECT 1 FROM information_schema.INNODB_TRX WHERE trx_mysql_thread_id = {session}")


def test_each_named_status_has_its_rows_phase_and_oldest_age(stock, jobs):
    new, retry, running = sample(stock, jobs).statuses
    assert (new.status, new.phase, new.rows) == ("new", "pending", 2)
    assert 3600 <= new.oldest_seconds < 3800
    assert (retry.rows, retry.oldest_seconds) == (0, 0)
    assert (running.phase, running.rows, running.oldest_seconds) == ("working", 1, None)


@pytest.mark.parametrize("index", ["", ", ADD KEY (at, status)"])
def test_a_full_scan_of_the_table_or_of_an_index_is_refused_and_its_fix_works(stock, jobs, index):
    stock.execute(f"ALTER TABLE jobs DROP KEY k{index}")
    with pytest.raises(QueryError, match="full scan") as refusal:
        sample(stock, jobs)
    stock.execute(str(refusal.value).partition("it needs ")[2])
    assert sample(stock, jobs).statuses[0].rows == 2


def test_names_and_statuses_stay_text(stock):
    stock.execute(
        "CREATE TABLE `a``; DROP %s` (`s ``%` VARCHAR(40), `order` DATETIME, KEY (`s ``%`, `order`))",
        r"INSERT INTO `a``; DROP %s` VALUES ('x'' OR ''1''=''1\\', NOW()), ('other', NOW()), ('more', NOW())",
    )
    table = TaskTable(stock.schema, "a`; DROP %s", "s `%", "order", pending=("x' OR '1'='1\\",))
    assert sample(stock, table).statuses[0].rows == 1


def test_a_missing_grant_is_named_and_the_two_columns_are_enough(stock, jobs):
    with account(stock.server) as url:
        with pytest.raises(QueryError, match="GRANT SELECT") as denial:
            sample(stock, jobs, url)
        stock.execute(f"{str(denial.value).partition('it needs ')[2]} TO limited")
        assert sample(stock, jobs, url).statuses[0].rows == 2


def test_a_locked_table_is_given_up_on_by_the_server_and_nothing_is_left_behind(stock, jobs):
    stock.session("LOCK TABLES jobs WRITE")
    with reader_for(stock.server, stock.server.app_url) as reader:
        with pytest.raises(QueryError):
            reader.task_table(jobs)
        assert not left_behind(stock, reader.connection.session_id)


def test_a_slow_read_is_stopped_by_the_server(stock):
    stock.fill("orders", 1000)
    with reader_for(stock.server, stock.server.app_url) as reader:
        endless = "SELECT COUNT(*) FROM {0} a, {0} b, {0} c, {0} d WHERE a.id + b.id <> c.id + d.id"
        with pytest.raises(QueryError, match="time exceeded"):
            reader.connection.query(endless.format(f"{stock.schema}.orders"))
        assert not left_behind(stock, reader.connection.session_id)


def test_a_read_holds_no_lock_afterwards(stock, jobs):
    with reader_for(stock.server, stock.server.app_url) as reader:
        reader.task_table(jobs)
        reader.snapshot()
        stock.session("SET lock_wait_timeout = 1", "DROP TABLE jobs")
        assert not left_behind(stock, reader.connection.session_id)
