"""What the tests of consumer groups share.  The topic is "t" and the group "g"."""

import psycopg
import psycopg.rows
from psycopg.types.json import Jsonb

FENCED = "TP001"
NEVER = "1 day"


class Client:
    """A connection in autocommit, with no prepared statements, as a pooler needs."""

    def __init__(self, dsn):
        self.connection = psycopg.connect(
            dsn, autocommit=True, prepare_threshold=None, row_factory=psycopg.rows.namedtuple_row
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()

    def sql(self, query, *parameters):
        cursor = self.connection.execute(query, parameters or None)
        return cursor.fetchall() if cursor.description else []

    def value(self, query, *parameters):
        [(result,)] = self.sql(query, *parameters)
        return result

    def create(self, partitions, **config):
        self.sql("SELECT topics.create_topic('t', %s)", partitions)
        config = Jsonb({"session_timeout": NEVER, **config})
        self.sql("SELECT topics.create_group('t', 'g', config => %s)", config)

    def configure(self, **config):
        self.sql("SELECT topics.configure_group('t', 'g', %s)", Jsonb(config))

    def produce(self, key, value, partition=None):
        query = "SELECT topics.produce('t', %s, %s, partition => %s)"
        return self.value(query, key, value, partition)

    def poll(self, member, max_records=500, wait="0"):
        return self.sql(
            "SELECT * FROM topics.poll('t', 'g', %s, %s, %s)", member, max_records, wait
        )

    def consume(self, max_records=500):
        return self.sql("SELECT * FROM topics.consume('t', 'g', %s)", max_records)

    def ack(self, deliveries):
        """False if they were fenced."""
        return self._settle("SELECT topics.ack_all(%s)", [each.receipt for each in deliveries])

    def nack(self, delivery, retry_after="0"):
        return self._settle("SELECT topics.nack(%s, %s)", delivery.receipt, retry_after)

    def _settle(self, query, *parameters):
        try:
            self.sql(query, *parameters)
        except psycopg.Error as error:
            if error.sqlstate != FENCED:
                raise
            return False
        return True

    def heartbeat(self, member):
        self.sql("SELECT topics.heartbeat('t', 'g', %s)", member)

    def leave(self, member):
        self.sql("SELECT topics.leave('t', 'g', %s)", member)

    def lag(self):
        return self.value("SELECT sum(lag) FROM topics.lag WHERE topic = 't'")

    def shares(self):
        return dict(self.sql("SELECT member, partitions FROM topics.members"))

    def time_out_others(self, survivor):
        """Without depending on the speed of the machine."""
        self.configure(session_timeout="10ms")
        self.sql("SELECT pg_sleep(0.012)")
        deliveries = self.poll(survivor)
        self.configure(session_timeout=NEVER)
        return deliveries
