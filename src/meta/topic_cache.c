/*
 * topic_cache.c
 *	  Each backend's cache of topics.
 *
 * A change to a topic sends a relcache invalidation for its topic table.  The entry
 * is then replaced, not changed, and the old one lasts until the end of the
 * transaction, so callers need no reference counts.  One that waits through many
 * changes frees them sooner, with topic_cache_release.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "lib/ilist.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "meta/snapshot_pins.h"
#include "meta/tables.h"
#include "meta/topic.h"

typedef struct CachedTopic
{
	Oid				relid;
	bool			stale;
	dlist_node		stale_link;
	Topic		   *topic;
	struct Retired *retired; /* made beforehand, so that replacing cannot fail */
} CachedTopic;

/* What is left of an entry that was replaced.  It lies in the context that it names. */
typedef struct Retired
{
	dlist_node			  link;
	MemoryContext		  context;
	uint64				  load_number;
	uint64				  loads_then; /* when it was replaced */
	MemoryContextCallback on_free;
} Retired;

/* These two only suggest a topic table; what it leads to is checked. */
typedef struct NameEntry
{
	char name[MAX_TOPIC_NAME_BYTES + 1];
	Oid	 relid;
} NameEntry;

typedef struct IdEntry
{
	int32 id;
	Oid	  relid;
} IdEntry;

static HTAB *by_relid;
static HTAB *by_name;
static HTAB *by_id;

/* A call looks for its topic several times, and the next call mostly for the same one. */
static CachedTopic *last_found;

static dlist_head stale_entries = DLIST_STATIC_INIT(stale_entries);
static dlist_head retired_entries = DLIST_STATIC_INIT(retired_entries); /* the last first */
static uint64	  loads;

static void
mark_stale(CachedTopic *entry)
{
	if (!entry->stale)
		dlist_push_head(&stale_entries, &entry->stale_link);
	entry->stale = true;
}

static void
relation_changed(Datum arg, Oid relid)
{
	HASH_SEQ_STATUS status;
	CachedTopic	   *entry;

	if (OidIsValid(relid))
	{
		entry = hash_search(by_relid, &relid, HASH_FIND, NULL);
		if (entry != NULL)
			mark_stale(entry);
		return;
	}
	hash_seq_init(&status, by_relid);
	while ((entry = hash_seq_search(&status)) != NULL)
		mark_stale(entry);
}

void
topic_cache_init(void)
{
	HASHCTL relids = {.keysize = sizeof(Oid), .entrysize = sizeof(CachedTopic)};
	HASHCTL names = {.keysize = MAX_TOPIC_NAME_BYTES + 1, .entrysize = sizeof(NameEntry)};
	HASHCTL ids = {.keysize = sizeof(int32), .entrysize = sizeof(IdEntry)};

	by_relid = hash_create("pg_topics by handle", 16, &relids, HASH_ELEM | HASH_BLOBS);
	by_name = hash_create("pg_topics by name", 16, &names, HASH_ELEM | HASH_STRINGS);
	by_id = hash_create("pg_topics by id", 16, &ids, HASH_ELEM | HASH_BLOBS);
	CacheRegisterRelcacheCallback(relation_changed, 0);
}

static void
forget_retired(void *retired)
{
	dlist_delete(&((Retired *) retired)->link);
}

static void
evict(CachedTopic *entry)
{
	Retired *retired = entry->retired;

	last_found = NULL;
	if (entry->stale)
		dlist_delete(&entry->stale_link);
	hash_search(by_name, entry->topic->name, HASH_REMOVE, NULL);
	hash_search(by_id, &entry->topic->id, HASH_REMOVE, NULL);
	hash_search(by_relid, &entry->relid, HASH_REMOVE, NULL);

	retired->loads_then = loads;
	retired->on_free = (MemoryContextCallback){.func = forget_retired, .arg = retired};
	dlist_push_head(&retired_entries, &retired->link);
	MemoryContextRegisterResetCallback(retired->context, &retired->on_free);
	MemoryContextSetParent(retired->context, TopTransactionContext);
}

static void
evict_stale(void)
{
	while (!dlist_is_empty(&stale_entries))
		evict(dlist_head_element(CachedTopic, stale_link, &stale_entries));
}

uint64
topic_cache_mark(void)
{
	return loads;
}

void
topic_cache_release(uint64 mark)
{
	dlist_mutable_iter each;

	dlist_foreach_modify (each, &retired_entries)
	{
		Retired *retired = dlist_container(Retired, link, each.cur);

		if (retired->loads_then < mark)
			break;
		if (retired->load_number > mark)
			MemoryContextDelete(retired->context);
	}
}

static Topic *
load_and_cache(TopicKey key, Datum value)
{
	uint64		  changes = catalog_changes;
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics topic", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Snapshot	  snapshot = register_latest_snapshot();
	Topic		 *topic = topic_load(key, value, snapshot);
	Retired		 *retired = palloc(sizeof(Retired));
	CachedTopic	 *entry;

	UnregisterSnapshot(snapshot);
	MemoryContextSwitchTo(caller);
	if (topic == NULL)
	{
		MemoryContextDelete(context);
		return NULL;
	}

	evict_stale();
	entry = hash_search(by_relid, &topic->relid, HASH_FIND, NULL);
	if (entry != NULL)
		evict(entry);
	((NameEntry *) hash_search(by_name, topic->name, HASH_ENTER, NULL))->relid = topic->relid;
	((IdEntry *) hash_search(by_id, &topic->id, HASH_ENTER, NULL))->relid = topic->relid;
	entry = hash_search(by_relid, &topic->relid, HASH_ENTER, NULL);
	topic->layout.cached = true;
	entry->topic = topic;
	entry->stale = false;
	entry->retired = retired;
	*retired = (Retired){.context = context, .load_number = ++loads};
	MemoryContextSetParent(context, CacheMemoryContext);

	/* An invalidation that came while we loaded may have been for this topic. */
	if (changes != catalog_changes)
		mark_stale(entry);
	return topic;
}

static inline Topic *
last_topic(void)
{
	return last_found != NULL && !last_found->stale ? last_found->topic : NULL;
}

static Topic *
cached(Oid relid)
{
	if (last_found == NULL || last_found->relid != relid)
		last_found = hash_search(by_relid, &relid, HASH_FIND, NULL);
	return last_topic();
}

Topic *
topic_find(const char *name)
{
	NameEntry *entry;
	Topic	  *topic = last_topic();

	if (topic != NULL && strcmp(topic->name, name) == 0)
		return topic;
	if (strlen(name) > MAX_TOPIC_NAME_BYTES)
		return NULL;
	entry = hash_search(by_name, name, HASH_FIND, NULL);
	topic = entry != NULL ? cached(entry->relid) : NULL;
	if (topic != NULL && strcmp(topic->name, name) == 0)
		return topic;
	return load_and_cache(TOPIC_BY_NAME, CStringGetTextDatum(name));
}

Topic *
topic_find_by_id(int32 id)
{
	IdEntry *entry;
	Topic	*topic = last_topic();

	if (topic != NULL && topic->id == id)
		return topic;
	entry = hash_search(by_id, &id, HASH_FIND, NULL);
	topic = entry != NULL ? cached(entry->relid) : NULL;
	if (topic != NULL && topic->id == id)
		return topic;
	return load_and_cache(TOPIC_BY_ID, Int32GetDatum(id));
}

Topic *
topic_find_by_relid(Oid relid)
{
	Topic *topic = cached(relid);
	char  *name;

	if (topic != NULL)
		return topic;
	name = get_rel_name(relid);
	if (name != NULL)
		topic = load_and_cache(TOPIC_BY_RELATION, CStringGetTextDatum(name));
	return topic != NULL && topic->relid == relid ? topic : NULL;
}

Topic *
topic_latest(const Topic *topic)
{
	Topic *latest;

	/* Whoever has written to a newer segment did so after this was sent. */
	AcceptInvalidationMessages();
	latest = topic_find_by_relid(topic->relid);
	if (latest == NULL)
		topic_not_found(topic->name);
	return latest;
}

const Layout *
topic_layout(const Topic *topic, Snapshot snapshot)
{
	const Topic *latest = topic_latest(topic);
	Topic		*seen;
	Layout		*empty;

	snapshot_pin(snapshot, CurrentMemoryContext);
	if (!XidInMVCCSnapshot(latest->layout_xmin, snapshot) ||
		TransactionIdIsCurrentTransactionId(latest->layout_xmin))
		return &latest->layout;

	seen = topic_load(TOPIC_BY_ID, Int32GetDatum(topic->id), snapshot);
	if (seen != NULL)
		return &seen->layout;

	empty = palloc0(sizeof(Layout));
	empty->partitions = empty->width = latest->layout.width;
	empty->start_offsets = empty->lost_below = palloc0(sizeof(int64) * empty->width);
	return empty;
}

void
topic_changed(const Topic *topic)
{
	catalog_execute("UPDATE topics_data.topic SET id = id WHERE id = $1", INT4_ARG(topic->id));
	CacheInvalidateRelcacheByRelid(topic->relid);
	CommandCounterIncrement();
}
