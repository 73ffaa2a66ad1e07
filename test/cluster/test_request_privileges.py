"""What one node runs for another is out of every ordinary role's reach."""

import psycopg
import pytest

SAMPLES = {
    "text": "t",
    "integer": "0",
    "bigint[]": "{0}",
    "boolean": "false",
    "bytea": "",
    "jsonb": "{}",
}


def test_a_grant_on_all_functions_opens_none_that_serves_other_nodes(new_cluster):
    server = new_cluster()
    functions = server.sql(
        """SELECT oid::regproc::text, proargtypes::regtype[]::text[] FROM pg_proc
           WHERE pronamespace = 'topics_data'::regnamespace AND probin IS NOT NULL
             AND NOT has_function_privilege('public', oid, 'EXECUTE')
             AND prorettype::regtype::text NOT IN ('trigger', 'event_trigger', 'fdw_handler')"""
    )
    assert len(functions) > 10
    server.sql(
        """CREATE ROLE app LOGIN; GRANT CREATE ON SCHEMA topic TO app;
           GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA topics_data TO app"""
    )
    outcomes = {}
    with server.connect(user="app") as app:
        app.execute("SELECT topics.create_topic('t')")
        for name, types in functions:
            arguments = ", ".join(f"'{SAMPLES[kind]}'" for kind in types)
            try:
                app.execute(f"SELECT {name}({arguments})")
                outcomes[name] = None
            except psycopg.Error as error:
                outcomes[name] = error.sqlstate
    assert {name: code for name, code in outcomes.items() if code != "42501"} == {}


@pytest.mark.slow
def test_default_privileges_grant_nothing_on_the_tables_of_requests(new_citus):
    citus = new_citus(workers=1)
    citus.coordinator.sql("CREATE ROLE app")
    for node in citus.nodes:
        node.sql("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO app")
    citus.coordinator.sql("SELECT topics.create_topic('t'), topics.distribute_topic('t')")
    writable = """SET citus.show_shards_for_app_name_prefixes = '*';
        SELECT relname FROM pg_class
        WHERE relnamespace = 'topics_cluster'::regnamespace AND relkind = 'r'
          AND has_table_privilege('app', oid, 'INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER')"""
    for node in citus.nodes:
        assert node.client("psql", "-XAtq", input=writable).stdout == ""


@pytest.mark.slow
def test_asking_for_two_phases_runs_a_tables_expressions_as_its_owner(new_citus):
    coordinator = new_citus(workers=1).coordinator
    coordinator.sql("CREATE ROLE app LOGIN")
    coordinator.sql("GRANT CREATE ON SCHEMA topic, public TO app")
    with coordinator.connect(user="app") as app:
        app.execute(
            """CREATE FUNCTION one() RETURNS int IMMUTABLE LANGUAGE plpgsql
               AS $$ BEGIN RAISE NOTICE '%', current_user; RETURN 1; END $$"""
        )
        app.execute("CREATE TABLE orders (id int, amount int DEFAULT one())")
        app.execute("SELECT create_distributed_table('orders', 'id'), topics.create_topic('t')")
        app.execute("ALTER TABLE orders ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
        app.execute("CREATE POLICY everything ON orders USING (true)")
        roles = set()
        app.add_notice_handler(lambda notice: roles.add(notice.message_primary))
        with app.transaction():
            app.execute("INSERT INTO orders VALUES (1)")
            app.execute("SELECT topics.produce('t', 'k', 'v')")
    assert roles == {"app"}


@pytest.mark.slow
def test_a_grant_spares_a_new_nodes_own_topic_of_that_name(new_citus):
    citus = new_citus(workers=1)
    coordinator = citus.coordinator
    coordinator.sql("SELECT topics.create_topic('t'), topics.distribute_topic('t')")
    newcomer = citus.add_worker()
    newcomer.sql("SELECT topics.create_topic('t')")
    coordinator.sql("SELECT replicate_reference_tables('block_writes')")
    coordinator.sql("GRANT SELECT ON topic.t TO PUBLIC")
    allowed = "SELECT has_table_privilege('public', 'topic.t', 'SELECT')"
    assert [node.value(allowed) for node in citus.nodes] == [True, True, False]
