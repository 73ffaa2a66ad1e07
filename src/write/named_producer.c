/*
 * named_producer.c
 *	  Named producers, whose sequence numbers make a retry harmless.
 *
 * A transaction holds a producer by an uncommitted version of its row, which it
 * appends at the first use.  The producer's lock covers only the step from reading
 * the row to appending, so any number of names fit in the lock table.  Later
 * numbers are counted in memory, and the last is stored at commit.
 *
 * A repeat appends a version too.  The first attempt may be visible but not yet on
 * disk or on the synchronous standby, and only a commit that wrote waits for those.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "meta/versions.h"
#include "store/maintenance_request.h"
#include "util/errcodes.h"
#include "util/undo.h"
#include "write/deferral.h"
#include "write/named_producer.h"

enum
{
	PRODUCER_TOPIC_ID,
	PRODUCER_NAME,
	PRODUCER_VERSION,
	PRODUCER_SEQUENCE,
	PRODUCER_SENT_BY,
	PRODUCER_COLUMNS
};

static const CatalogColumn producer_columns[] = {
	[PRODUCER_TOPIC_ID] = {"topic_id", INT4OID}, [PRODUCER_NAME] = {"name", TEXTOID},
	[PRODUCER_VERSION] = {"version", INT8OID},	 [PRODUCER_SEQUENCE] = {"sequence", INT8OID},
	[PRODUCER_SENT_BY] = {"sent_by", TEXTOID},
};

static CatalogTable producer_table = CATALOG_TABLE("producer", producer_columns);

typedef struct ProducerKey
{
	int32		topic_id;
	const char *name;
} ProducerKey;

/* A savepoint's rollback aborts the versions that it wrote, and restores this with them. */
typedef struct ProducerState
{
	bool			 held; /* this transaction has appended a version */
	int64			 version;
	int64			 stored_sequence; /* in that version */
	int64			 sequence;
	const char		*sent_by;  /* the role that used that number; NULL if not known */
	SubTransactionId saved_in; /* the last to put this state in the undo log */
} ProducerState;

typedef struct Producer
{
	ProducerKey	  key;
	ProducerState state;
} Producer;

typedef struct SavedState
{
	Producer	 *producer;
	ProducerState state;
} SavedState;

/*
 * All in TopTransactionContext.  The producers share one undo log, so the end of
 * a savepoint costs only as much as the savepoint has changed.
 */
static HTAB		  *producers;
static List		  *undo_log;
static int		   undo_log_length;
static Undo		  *undo;
static Oid		   named_role;
static const char *role_name;

static uint32
hash_key(const void *key, Size size)
{
	const ProducerKey *producer = key;

	return hash_combine(name_hash(producer->name), murmurhash32(producer->topic_id));
}

static int
compare_keys(const void *left, const void *right, Size size)
{
	const ProducerKey *a = left;
	const ProducerKey *b = right;

	return a->topic_id != b->topic_id || strcmp(a->name, b->name) != 0;
}

static Producer *
find_producer(const Topic *topic, const char *name)
{
	return producers != NULL
			   ? hash_search(producers, &(ProducerKey){topic->id, name}, HASH_FIND, NULL)
			   : NULL;
}

static Producer *
add_producer(const Topic *topic, const char *name)
{
	ProducerKey key = {topic->id, MemoryContextStrdup(TopTransactionContext, name)};
	Producer   *producer;

	if (producers == NULL)
	{
		HASHCTL control = {.keysize = sizeof(ProducerKey),
						   .entrysize = sizeof(Producer),
						   .hash = hash_key,
						   .match = compare_keys,
						   .hcxt = TopTransactionContext};

		producers = hash_create("pg_topics producers", 4, &control,
								HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
	}
	producer = hash_search(producers, &key, HASH_ENTER, NULL);
	producer->state = (ProducerState){0};
	return producer;
}

static void
save_for_rollback(Producer *producer)
{
	MemoryContext caller;
	SavedState	 *saved;

	if (!IsSubTransaction() || producer->state.saved_in == GetCurrentSubTransactionId())
		return;
	undo_save(&undo, &undo_log_length, sizeof(undo_log_length));
	caller = MemoryContextSwitchTo(TopTransactionContext);
	saved = palloc(sizeof(SavedState));
	*saved = (SavedState){producer, producer->state};
	undo_log = lappend(undo_log, saved);
	MemoryContextSwitchTo(caller);
	undo_log_length++;
	producer->state.saved_in = GetCurrentSubTransactionId();
}

static const char *
current_role_name(void)
{
	if (named_role != GetUserId())
	{
		role_name =
			MemoryContextStrdup(TopTransactionContext, GetUserNameFromId(GetUserId(), false));
		named_role = GetUserId();
	}
	return role_name;
}

/* Reads the last committed version.  Returns the transaction that holds the producer, if any. */
static TransactionId
read_stored(ProducerKey producer, ProducerState *state)
{
	VersionStore *store = versions_open(&producer_table, AccessShareLock);
	Datum		  key[] = {Int32GetDatum(producer.topic_id), CStringGetTextDatum(producer.name)};
	VersionInfo	  info;
	bool		  found = versions_find(store, key, 0, &info);

	state->version = info.version;
	state->sequence = found ? DatumGetInt64(store->values[PRODUCER_SEQUENCE]) : -1;
	state->sent_by = found && !store->nulls[PRODUCER_SENT_BY]
						 ? TextDatumGetCString(store->values[PRODUCER_SENT_BY])
						 : NULL;
	versions_close(store);
	return info.busy;
}

static void
append_version(Producer *producer)
{
	ProducerState *state = &producer->state;
	VersionStore  *store = versions_open(&producer_table, RowExclusiveLock);
	Datum		   values[PRODUCER_COLUMNS];
	bool		   nulls[PRODUCER_COLUMNS] = {false};

	Assert(state->sequence >= 0 && state->sent_by != NULL);

	values[PRODUCER_TOPIC_ID] = Int32GetDatum(producer->key.topic_id);
	values[PRODUCER_NAME] = CStringGetTextDatum(producer->key.name);
	values[PRODUCER_VERSION] = Int64GetDatum(++state->version);
	values[PRODUCER_SEQUENCE] = Int64GetDatum(state->sequence);
	values[PRODUCER_SENT_BY] = CStringGetTextDatum(state->sent_by);
	versions_append(store, values, nulls);
	versions_close(store);
	maintenance_note_version();
	state->stored_sequence = state->sequence;
	state->held = true;
}

/* Waits until no other transaction holds the producer, and returns with its lock. */
static void
lock_and_read(Producer *producer, uint32 hash)
{
	for (;;)
	{
		TransactionId holder;

		object_lock(LOCK_PRODUCER, producer->key.topic_id, hash, ExclusiveLock, true);
		holder = read_stored(producer->key, &producer->state);
		if (!TransactionIdIsValid(holder))
			return;
		object_unlock(LOCK_PRODUCER, producer->key.topic_id, hash, ExclusiveLock);
		XactLockTableWait(holder, NULL, NULL, XLTW_None);
	}
}

/*
 * Any role may carry a sequence on, as after a change of credentials.  But a
 * number that another role has used is no retry, and its record must not be dropped.
 */
static bool
take_number(const Topic *topic, Producer *producer, int64 sequence)
{
	ProducerState *state = &producer->state;
	const char	  *role = current_role_name();
	bool		   is_new = sequence > state->sequence;

	if (!is_new && state->sent_by != NULL && strcmp(state->sent_by, role) != 0)
		ereport(ERROR,
				(errcode(ERRCODE_DUPLICATE_OBJECT),
				 errmsg("producer \"%s\" of topic \"%s\" is in use by another role",
						producer->key.name, topic->name),
				 errdetail("Role \"%s\" has brought its sequence to " INT64_FORMAT ".",
						   state->sent_by, state->sequence),
				 errhint("Give each sender its own name. If this role replaces that one, resume "
						 "after topics.last_sequence().")));
	if (is_new && sequence != state->sequence + 1)
		ereport(ERROR,
				(errcode(ERRCODE_TOPICS_OUT_OF_SEQUENCE),
				 errmsg("producer \"%s\" of topic \"%s\" sent sequence " INT64_FORMAT
						", but the next is " INT64_FORMAT,
						producer->key.name, topic->name, sequence, state->sequence + 1),
				 errhint("Resume after topics.last_sequence(); a new producer starts at 0.")));
	state->sequence = Max(state->sequence, sequence);
	state->sent_by = role;
	return is_new;
}

bool
producer_accept(const Topic *topic, const char *name, int64 sequence)
{
	Producer *producer = find_producer(topic, name);
	bool	  is_new;

	if (producer == NULL)
		producer = add_producer(topic, name);
	save_for_rollback(producer);

	if (producer->state.held)
	{
		is_new = take_number(topic, producer, sequence);
		if (is_new && !can_defer_to_commit())
			append_version(producer);
	}
	else
	{
		uint32 hash = name_hash(name);

		lock_and_read(producer, hash);
		is_new = take_number(topic, producer, sequence);
		append_version(producer);
		object_unlock(LOCK_PRODUCER, topic->id, hash, ExclusiveLock);
	}
	return is_new;
}

int64
producer_last_sequence(const Topic *topic, const char *name)
{
	Producer	 *producer = find_producer(topic, name);
	ProducerState stored;

	if (producer != NULL && producer->state.held)
		return producer->state.sequence;
	read_stored((ProducerKey){topic->id, name}, &stored);
	return stored.sequence;
}

bool
producers_are_pending(void)
{
	return producers != NULL;
}

void
producers_pre_commit(void)
{
	HASH_SEQ_STATUS scan;
	Producer	   *producer;

	if (producers == NULL)
		return;
	hash_seq_init(&scan, producers);
	while ((producer = hash_seq_search(&scan)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		if (producer->state.held && producer->state.sequence != producer->state.stored_sequence &&
			topic_find_by_id(producer->key.topic_id) != NULL)
			append_version(producer);
	}
}

void
producers_end_subtransaction(bool commit)
{
	undo_end_subtransaction(&undo, &undo_log_length, sizeof(undo_log_length), commit);

	/* With no savepoint left to roll back to, the whole log can go. */
	if (undo == NULL)
		undo_log_length = 0;
	while (list_length(undo_log) > undo_log_length)
	{
		SavedState *saved = llast(undo_log);

		if (!commit)
			saved->producer->state = saved->state;
		undo_log = list_delete_last(undo_log);
		pfree(saved);
	}
}

void
producers_end_transaction(void)
{
	producers = NULL;
	undo_log = NIL;
	undo_log_length = 0;
	undo = NULL;
	named_role = InvalidOid;
}
