/*
 * roster.c
 *	  Storing a group's members, their lanes and their heartbeats.
 */
#include "postgres.h"

#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "group/cache.h"
#include "group/roster.h"
#include "log/upkeep.h"
#include "log/wakeup.h"

enum
{
	ROSTER_GROUP_ID,
	ROSTER_VERSION,
	ROSTER_LAST_MEMBER_ID,
	ROSTER_MEMBER_IDS,
	ROSTER_MEMBER_NAMES,
	ROSTER_OWNERS,
	ROSTER_KAFKA_UNTIL,
	ROSTER_COLUMNS
};

enum
{
	HEARTBEAT_GROUP_ID,
	HEARTBEAT_MEMBER_ID,
	HEARTBEAT_VERSION,
	HEARTBEAT_SEEN_AT,
	HEARTBEAT_COLUMNS
};

static CatalogTable roster_table = {"roster", ROSTER_COLUMNS};
static CatalogTable heartbeat_table = {"heartbeat", HEARTBEAT_COLUMNS};

static Datum *
int32_elements(Datum array, int *count)
{
	Datum *elements;

	deconstruct_array(DatumGetArrayTypeP(array), INT4OID, sizeof(int32), true, TYPALIGN_INT,
					  &elements, NULL, count);
	return elements;
}

static Datum
int32_array(Datum *elements, int count)
{
	return PointerGetDatum(
		construct_array(elements, count, INT4OID, sizeof(int32), true, TYPALIGN_INT));
}

static void
roster_from_row(Roster *roster, const TupleTableSlot *row, MemoryContext context)
{
	Datum *ids = int32_elements(row->tts_values[ROSTER_MEMBER_IDS], &roster->nmembers);
	Datum *owners = int32_elements(row->tts_values[ROSTER_OWNERS], &roster->nowners);
	Datum *names;
	int	   nnames;

	deconstruct_array(DatumGetArrayTypeP(row->tts_values[ROSTER_MEMBER_NAMES]), TEXTOID, -1, false,
					  TYPALIGN_INT, &names, NULL, &nnames);
	roster->nmembers = Min(roster->nmembers, nnames);
	roster->members = MemoryContextAllocZero(context, sizeof(Member) * roster->nmembers);
	for (int i = 0; i < roster->nmembers; i++)
	{
		roster->members[i].id = DatumGetInt32(ids[i]);
		roster->members[i].name = MemoryContextStrdup(context, TextDatumGetCString(names[i]));
	}
	roster->owners = MemoryContextAlloc(context, sizeof(int32) * roster->nowners);
	for (int i = 0; i < roster->nowners; i++)
		roster->owners[i] = DatumGetInt32(owners[i]);
	roster->last_member_id = DatumGetInt32(row->tts_values[ROSTER_LAST_MEMBER_ID]);
	if (!row->tts_isnull[ROSTER_KAFKA_UNTIL])
		roster->kafka_until = DatumGetTimestampTz(row->tts_values[ROSTER_KAFKA_UNTIL]);
}

const Roster *
roster_read(const ConsumerGroup *group)
{
	GroupCache	 *cache = group_cache(group);
	VersionStore *store = versions_open(&roster_table, AccessShareLock);
	Datum		  key = Int32GetDatum(group->id);
	VersionInfo	  info;
	bool found = versions_find(store, &key, cache->roster ? cache->roster->info.version : 0, &info);

	if (cache->roster == NULL || cache->roster->info.version != info.version)
	{
		MemoryContext context =
			AllocSetContextCreate(CurrentMemoryContext, "pg_topics roster", ALLOCSET_SMALL_SIZES);
		Roster *roster = MemoryContextAllocZero(context, sizeof(Roster));

		roster->info = info;
		if (found)
			roster_from_row(roster, store->row, context);

		/* Our caller may still be looking at the old one. */
		if (cache->roster != NULL)
			MemoryContextSetParent(cache->roster_context, CurrentMemoryContext);
		MemoryContextSetParent(context, cache->context);
		cache->roster_context = context;
		cache->roster = roster;
		cache->balanced_for = 0;
	}
	versions_close(store);
	return cache->roster;
}

Member *
roster_find(const Roster *roster, const char *name)
{
	for (int i = 0; i < roster->nmembers; i++)
	{
		if (strcmp(roster->members[i].name, name) == 0)
			return &roster->members[i];
	}
	return NULL;
}

static int
compare_member_id(const void *id, const void *member)
{
	int32 left = *(const int32 *) id;
	int32 right = ((const Member *) member)->id;

	return (left > right) - (left < right);
}

Member *
roster_find_by_id(const Roster *roster, int32 id)
{
	if (roster->nmembers == 0)
		return NULL;
	return bsearch(&id, roster->members, roster->nmembers, sizeof(Member), compare_member_id);
}

Roster *
roster_copy(const Topic *topic, const ConsumerGroup *group, const Roster *roster)
{
	Roster *copy = palloc(sizeof(Roster));

	*copy = *roster;
	copy->members = palloc(sizeof(Member) * (roster->nmembers + 1));
	for (int i = 0; i < roster->nmembers; i++)
		copy->members[i] = roster->members[i];

	/* The roster may have been written after a resize that we have yet to hear of. */
	copy->nowners = Max(topic->layout.width * group->lanes, roster->nowners);
	copy->owners = palloc(sizeof(int32) * copy->nowners);
	for (int slot = 0; slot < copy->nowners; slot++)
		copy->owners[slot] = roster_owner(roster, slot);
	return copy;
}

Roster *
roster_edit(const Topic *topic, const ConsumerGroup *group, bool wait)
{
	if (!object_lock(LOCK_ROSTER, group->id, 0, ExclusiveLock, wait))
		return NULL;
	return roster_copy(topic, group, roster_read(group));
}

void
roster_abandon(const ConsumerGroup *group)
{
	object_unlock(LOCK_ROSTER, group->id, 0, ExclusiveLock);
}

void
roster_clear(Roster *roster)
{
	roster->nmembers = 0;
	roster->kafka_until = 0;
	memset(roster->owners, 0, sizeof(int32) * roster->nowners);
}

void
roster_remove(Roster *roster, int32 member_id)
{
	Member *member = roster_find_by_id(roster, member_id);

	roster->nmembers--;
	memmove(member, member + 1, sizeof(Member) * (roster->members + roster->nmembers - member));
	for (int slot = 0; slot < roster->nowners; slot++)
	{
		if (roster->owners[slot] == member_id)
			roster->owners[slot] = NO_MEMBER;
	}
}

void
roster_write(const ConsumerGroup *group, Roster *roster)
{
	VersionStore *store = versions_open(&roster_table, RowExclusiveLock);
	Datum		 *elements = palloc(sizeof(Datum) * Max(roster->nmembers, roster->nowners));
	Datum		  values[ROSTER_COLUMNS];
	bool		  nulls[ROSTER_COLUMNS] = {false};

	values[ROSTER_GROUP_ID] = Int32GetDatum(group->id);
	values[ROSTER_VERSION] = Int64GetDatum(++roster->info.version);
	values[ROSTER_LAST_MEMBER_ID] = Int32GetDatum(roster->last_member_id);
	for (int i = 0; i < roster->nmembers; i++)
		elements[i] = Int32GetDatum(roster->members[i].id);
	values[ROSTER_MEMBER_IDS] = int32_array(elements, roster->nmembers);
	for (int i = 0; i < roster->nmembers; i++)
		elements[i] = CStringGetTextDatum(roster->members[i].name);
	values[ROSTER_MEMBER_NAMES] = PointerGetDatum(
		construct_array(elements, roster->nmembers, TEXTOID, -1, false, TYPALIGN_INT));
	for (int slot = 0; slot < roster->nowners; slot++)
		elements[slot] = Int32GetDatum(roster->owners[slot]);
	values[ROSTER_OWNERS] = int32_array(elements, roster->nowners);
	values[ROSTER_KAFKA_UNTIL] = TimestampTzGetDatum(roster->kafka_until);
	nulls[ROSTER_KAFKA_UNTIL] = roster->kafka_until == 0;

	group_state_changed();
	versions_append(store, values, nulls);
	upkeep_note_version();
	versions_close(store);

	/* A member in a long poll may have lanes to give or take. */
	wakeup_at_end(group->topic_id);
}

static TimestampTz
find_heartbeat(VersionStore *store, const ConsumerGroup *group, int32 member_id, VersionInfo *info)
{
	Datum key[] = {Int32GetDatum(group->id), Int32GetDatum(member_id)};

	if (!versions_find(store, key, 0, info))
		return 0;
	return DatumGetTimestampTz(store->row->tts_values[HEARTBEAT_SEEN_AT]);
}

TimestampTz
heartbeat_read(const ConsumerGroup *group, int32 member_id)
{
	VersionStore *store = versions_open(&heartbeat_table, AccessShareLock);
	VersionInfo	  info;
	TimestampTz	  seen_at = find_heartbeat(store, group, member_id, &info);

	versions_close(store);
	return seen_at;
}

/* The caller holds the member's lock. */
void
heartbeat_write(const ConsumerGroup *group, int32 member_id)
{
	VersionStore *store = versions_open(&heartbeat_table, RowExclusiveLock);
	Datum		  values[HEARTBEAT_COLUMNS];
	bool		  nulls[HEARTBEAT_COLUMNS] = {false};
	VersionInfo	  info;

	find_heartbeat(store, group, member_id, &info);
	values[HEARTBEAT_GROUP_ID] = Int32GetDatum(group->id);
	values[HEARTBEAT_MEMBER_ID] = Int32GetDatum(member_id);
	values[HEARTBEAT_VERSION] = Int64GetDatum(info.version + 1);
	values[HEARTBEAT_SEEN_AT] = TimestampTzGetDatum(GetCurrentTimestamp());
	group_state_changed();
	versions_append(store, values, nulls);
	upkeep_note_version();
	versions_close(store);
}

void
heartbeats_delete(const ConsumerGroup *group, int32 member_id)
{
	catalog_execute("DELETE FROM topics_data.heartbeat WHERE group_id = $1 AND member_id = $2",
					INT4_ARG(group->id), INT4_ARG(member_id));
}

/* A poll that wrote no heartbeat counts as one, hence the extra interval. */
TimestampTz
member_deadline(const ConsumerGroup *group, const Roster *roster, Member *member, TimestampTz now)
{
	int64 allowed = group->config.session_timeout + heartbeat_interval(group);

	if (roster->kafka_until != 0)
		return roster->kafka_until;
	if (member->seen_at + allowed <= now)
		member->seen_at = heartbeat_read(group, member->id);
	return member->seen_at + allowed;
}

bool
roster_has_kafka_members(const Roster *roster)
{
	return roster->nmembers > 0 && roster->kafka_until != 0 &&
		   roster->kafka_until > GetCurrentTimestamp();
}

bool
roster_has_sql_members(const ConsumerGroup *group)
{
	const Roster *roster = roster_read(group);
	TimestampTz	  now = GetCurrentTimestamp();

	for (int i = 0; roster->kafka_until == 0 && i < roster->nmembers; i++)
	{
		if (member_deadline(group, roster, &roster->members[i], now) > now)
			return true;
	}
	return false;
}

void
roster_check_no_kafka(const Topic *topic, const ConsumerGroup *group, const Roster *roster)
{
	if (roster_has_kafka_members(roster))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_IN_USE),
						errmsg("group \"%s\" of topic \"%s\" is in use by Kafka clients",
							   group->name, topic->name),
						errhint("Stop those clients first, or use another group.")));
}

bool
roster_set_kafka_members(const Topic *topic, const ConsumerGroup *group, int nmembers, char **names,
						 int npartitions, const int *owners, TimestampTz until)
{
	Roster *roster = roster_edit(topic, group, false);
	int32	first_id;

	if (roster == NULL)
		return false;
	if (roster_has_sql_members(group))
	{
		roster_abandon(group);
		return false;
	}

	/* They get no receipts, so their ids need not be used up. */
	roster_clear(roster);
	first_id = roster->last_member_id + 1;
	roster->kafka_until = nmembers > 0 ? until : 0;
	roster->nmembers = nmembers;
	roster->members = palloc0(sizeof(Member) * nmembers);
	for (int i = 0; i < nmembers; i++)
		roster->members[i] = (Member){.id = first_id + i, .name = names[i]};
	for (int slot = 0; slot < Min(roster->nowners, npartitions * group->lanes); slot++)
	{
		if (owners[slot / group->lanes] >= 0)
			roster->owners[slot] = first_id + owners[slot / group->lanes];
	}
	roster_write(group, roster);
	return true;
}
