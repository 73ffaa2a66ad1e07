/*
 * named_producer.c
 *	  Named producers, whose sequence numbers make a retry harmless.
 *
 * A transaction locks each producer that it uses, counts in memory, and stores
 * the last number once, as it commits.  It does so after a repeat too: the first
 * attempt may be visible but not yet on disk or on the synchronous standby, and
 * only a commit that wrote something waits for those.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "meta/versions.h"
#include "store/maintenance_request.h"
#include "util/errcodes.h"
#include "util/undo.h"
#include "write/named_producer.h"

enum
{
	PRODUCER_TOPIC_ID,
	PRODUCER_NAME,
	PRODUCER_VERSION,
	PRODUCER_SEQUENCE,
	PRODUCER_COLUMNS
};

static const CatalogColumn producer_columns[] = {
	[PRODUCER_TOPIC_ID] = {"topic_id", INT4OID},
	[PRODUCER_NAME] = {"name", TEXTOID},
	[PRODUCER_VERSION] = {"version", INT8OID},
	[PRODUCER_SEQUENCE] = {"sequence", INT8OID},
};

static CatalogTable producer_table = CATALOG_TABLE("producer", producer_columns);

/* A savepoint's rollback releases the lock, and resets all this with it. */
typedef struct ProducerState
{
	bool  locked;
	int64 stored_version;
	int64 sequence;
} ProducerState;

typedef struct Producer
{
	int32		  topic_id;
	char		 *name;
	ProducerState state;
	Undo		 *undo;
} Producer;

/* In TopTransactionContext.  The lock table bounds its length. */
static List *producers;

static Producer *
find_producer(const Topic *topic, const char *name)
{
	ListCell *cell;

	foreach (cell, producers)
	{
		Producer *producer = lfirst(cell);

		if (producer->topic_id == topic->id && strcmp(producer->name, name) == 0)
			return producer;
	}
	return NULL;
}

static ProducerState
read_stored(const Topic *topic, const char *name)
{
	VersionStore *store = versions_open(&producer_table, AccessShareLock);
	Datum		  key[] = {Int32GetDatum(topic->id), CStringGetTextDatum(name)};
	ProducerState state = {.sequence = -1};
	VersionInfo	  info;

	if (versions_find(store, key, 0, &info))
		state.sequence = DatumGetInt64(store->values[PRODUCER_SEQUENCE]);
	state.stored_version = info.version;
	versions_close(store);
	return state;
}

bool
producer_accept(const Topic *topic, const char *name, int64 sequence)
{
	Producer *producer = find_producer(topic, name);

	if (producer == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		producer = palloc0(sizeof(Producer));
		producer->topic_id = topic->id;
		producer->name = pstrdup(name);
		producers = lappend(producers, producer);
		MemoryContextSwitchTo(caller);
	}

	undo_save(&producer->undo, &producer->state, sizeof(ProducerState));
	if (!producer->state.locked)
	{
		object_lock(LOCK_PRODUCER, topic->id, name_hash(name), ExclusiveLock, true);
		producer->state = read_stored(topic, name);
		producer->state.locked = true;
	}

	if (sequence <= producer->state.sequence)
		return false;
	if (sequence != producer->state.sequence + 1)
		ereport(ERROR,
				(errcode(ERRCODE_TOPICS_OUT_OF_SEQUENCE),
				 errmsg("producer \"%s\" of topic \"%s\" sent sequence " INT64_FORMAT
						", but the next is " INT64_FORMAT,
						name, topic->name, sequence, producer->state.sequence + 1),
				 errhint("Resume after topics.last_sequence(); a new producer starts at 0.")));
	producer->state.sequence = sequence;
	return true;
}

int64
producer_last_sequence(const Topic *topic, const char *name)
{
	Producer *producer = find_producer(topic, name);

	if (producer != NULL && producer->state.locked)
		return producer->state.sequence;
	return read_stored(topic, name).sequence;
}

bool
producers_are_pending(void)
{
	return producers != NIL;
}

void
producers_pre_commit(void)
{
	ListCell *cell;

	foreach (cell, producers)
	{
		Producer	 *producer = lfirst(cell);
		Datum		  values[PRODUCER_COLUMNS];
		bool		  nulls[PRODUCER_COLUMNS] = {false};
		VersionStore *store;

		if (!producer->state.locked || topic_find_by_id(producer->topic_id) == NULL)
			continue;
		values[PRODUCER_TOPIC_ID] = Int32GetDatum(producer->topic_id);
		values[PRODUCER_NAME] = CStringGetTextDatum(producer->name);
		values[PRODUCER_VERSION] = Int64GetDatum(producer->state.stored_version + 1);
		values[PRODUCER_SEQUENCE] = Int64GetDatum(producer->state.sequence);

		store = versions_open(&producer_table, RowExclusiveLock);
		versions_append(store, values, nulls);
		versions_close(store);
		maintenance_note_version();
	}
}

void
producers_end_subtransaction(bool commit)
{
	ListCell *cell;

	foreach (cell, producers)
	{
		Producer *producer = lfirst(cell);

		undo_end_subtransaction(&producer->undo, &producer->state, sizeof(ProducerState), commit);
	}
}

void
producers_end_transaction(void)
{
	producers = NIL;
}
