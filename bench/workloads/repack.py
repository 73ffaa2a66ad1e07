"""Records that were written one a transaction, after maintenance and during it."""

import json
from collections.abc import Iterator
from functools import partial

from framework import Bench, Database, Result, Sample, Target, json_values, loads, workload
from framework.loads import RATE
from framework.stores import PAGE, Plain, Store, Topic, queues

DISK = "disk bytes/record"


def history(store: Store, pages: int, db: Database) -> Sample:
    """Writes in the server and without flushes, which stores the same and takes less time."""
    store.create(db)
    db.load_input(json_values(PAGE))
    write = store.write_one.replace(":key", "r.key").replace(":value", "r.value")
    tick = store.after_page().replace("SELECT", "PERFORM", 1) or "NULL"
    db.sql("SET synchronous_commit = off")
    db.sql(
        f"""DO $$ DECLARE r record; BEGIN FOR page IN 1..{pages} LOOP
            FOR r IN SELECT * FROM input ORDER BY n LOOP
                {write.replace("SELECT", "PERFORM", 1)};
                COMMIT;
            END LOOP;
            {tick};
            COMMIT;
        END LOOP; END $$"""
    )
    db.sql("RESET synchronous_commit")
    db.sql("CALL topics.maintain()")
    db.sql("VACUUM ANALYZE")
    return {DISK: store.disk_bytes(db) / (pages * PAGE), **loads.drain_in_server(store, db, pages)}


@workload
def repacked(bench: Bench) -> Iterator[Result]:
    """Disk and replay of small records that were written one a transaction."""
    pages = bench.scaled(200)
    stores: dict[str, Store] = {"consume": Topic(), "plain table": Plain()}
    stores |= {name: store for name, store in queues(bench).items() if name == "PgQ"}
    yield bench.compare(
        f"{pages * PAGE:,} records written one a transaction, after maintenance",
        {name: partial(history, store, pages) for name, store in stores.items()},
        [
            Target("consume", DISK, against="plain table", at_most=0.2),
            Target("consume", RATE, against="PgQ", at_least=8),
        ],
        rounds=min(bench.rounds, 3),
    )


def produce(repack: bool, records: int, db: Database) -> Sample:
    """Without flushes the producers are bound by the processors, which repacking shares."""
    db.sql("SELECT topics.create_topic('events', config => %s)", json.dumps({"repack": repack}))
    db.sql(f"ALTER DATABASE {db.name} SET synchronous_commit = off")
    sample = loads.write_singly(Topic(), db, json_values(1)[0], 16, records)
    sealed = db.value("SELECT count(*) FROM topics.segments WHERE state = 'sealed'")
    if records >= 100_000 and bool(sealed) != repack:
        raise AssertionError(f"{sealed} segments were sealed")
    return {**sample, DISK: Topic().disk_bytes(db) / records}


@workload
def while_repacking(bench: Bench) -> Iterator[Result]:
    """16 producers of one record a transaction, with the workers repacking behind them."""
    records = bench.scaled(240_000)
    yield bench.compare(
        "16 producers of one record a transaction, not flushing",
        {
            "repacking": partial(produce, True, records),
            "repack off": partial(produce, False, records),
        },
        [Target("repacking", RATE, against="repack off", at_least=0.9)],
        rounds=min(bench.rounds, 3),
    )
