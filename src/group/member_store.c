/*
 * member_store.c
 *	  Storing a group's members, their lanes and their heartbeats.
 */
#include "postgres.h"

#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "group/cache.h"
#include "group/member_store.h"
#include "group/position_store.h"
#include "read/wakeup.h"
#include "store/maintenance_request.h"

enum
{
	MEMBER_LIST_GROUP_ID,
	MEMBER_LIST_VERSION,
	MEMBER_LIST_LAST_MEMBER_ID,
	MEMBER_LIST_MEMBER_IDS,
	MEMBER_LIST_MEMBER_NAMES,
	MEMBER_LIST_OWNERS,
	MEMBER_LIST_KAFKA_UNTIL,
	MEMBER_LIST_COLUMNS
};

enum
{
	HEARTBEAT_GROUP_ID,
	HEARTBEAT_MEMBER_ID,
	HEARTBEAT_VERSION,
	HEARTBEAT_SEEN_AT,
	HEARTBEAT_COLUMNS
};

static const CatalogColumn member_list_columns[] = {
	[MEMBER_LIST_GROUP_ID] = {"group_id", INT4OID},
	[MEMBER_LIST_VERSION] = {"version", INT8OID},
	[MEMBER_LIST_LAST_MEMBER_ID] = {"last_member_id", INT4OID},
	[MEMBER_LIST_MEMBER_IDS] = {"member_ids", INT4ARRAYOID},
	[MEMBER_LIST_MEMBER_NAMES] = {"member_names", TEXTARRAYOID},
	[MEMBER_LIST_OWNERS] = {"owners", INT4ARRAYOID},
	[MEMBER_LIST_KAFKA_UNTIL] = {"kafka_until", TIMESTAMPTZOID},
};

static CatalogTable member_list_table = CATALOG_TABLE("roster", member_list_columns);

static const CatalogColumn heartbeat_columns[] = {
	[HEARTBEAT_GROUP_ID] = {"group_id", INT4OID},
	[HEARTBEAT_MEMBER_ID] = {"member_id", INT4OID},
	[HEARTBEAT_VERSION] = {"version", INT8OID},
	[HEARTBEAT_SEEN_AT] = {"seen_at", TIMESTAMPTZOID},
};

static CatalogTable heartbeat_table = CATALOG_TABLE("heartbeat", heartbeat_columns);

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
member_list_from_row(MemberList *member_list, const VersionStore *store, MemoryContext context)
{
	Datum *ids = int32_elements(store->values[MEMBER_LIST_MEMBER_IDS], &member_list->nmembers);
	Datum *owners = int32_elements(store->values[MEMBER_LIST_OWNERS], &member_list->nowners);
	Datum *names;
	int	   nnames;

	deconstruct_array(DatumGetArrayTypeP(store->values[MEMBER_LIST_MEMBER_NAMES]), TEXTOID, -1,
					  false, TYPALIGN_INT, &names, NULL, &nnames);
	member_list->nmembers = Min(member_list->nmembers, nnames);
	member_list->members = MemoryContextAllocZero(context, sizeof(Member) * member_list->nmembers);
	for (int i = 0; i < member_list->nmembers; i++)
	{
		member_list->members[i].id = DatumGetInt32(ids[i]);
		member_list->members[i].name = MemoryContextStrdup(context, TextDatumGetCString(names[i]));
	}
	member_list->owners = MemoryContextAlloc(context, sizeof(int32) * member_list->nowners);
	for (int i = 0; i < member_list->nowners; i++)
		member_list->owners[i] = DatumGetInt32(owners[i]);
	member_list->last_member_id = DatumGetInt32(store->values[MEMBER_LIST_LAST_MEMBER_ID]);
	if (!store->nulls[MEMBER_LIST_KAFKA_UNTIL])
		member_list->external_until = DatumGetTimestampTz(store->values[MEMBER_LIST_KAFKA_UNTIL]);
}

/* Otherwise every backend would read every member's heartbeat again after each join. */
static void
keep_known_heartbeats(MemberList *member_list, const MemberList *old)
{
	for (int i = 0; i < old->nmembers; i++)
	{
		Member *member = member_list_find_by_id(member_list, old->members[i].id);

		if (member != NULL)
			member->seen_at = old->members[i].seen_at;
	}
}

const MemberList *
member_list_read(const ConsumerGroup *group)
{
	GroupCache	 *cache = group_cache(group);
	VersionStore *store = versions_open(&member_list_table, AccessShareLock);
	Datum		  key = Int32GetDatum(group->id);
	VersionInfo	  info;
	bool		  found = versions_find(store, &key,
								cache->member_list ? cache->member_list->info.version : 0, &info);

	if (cache->member_list == NULL || cache->member_list->info.version != info.version)
	{
		MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pg_topics member list",
													  ALLOCSET_SMALL_SIZES);
		MemberList	 *member_list = MemoryContextAllocZero(context, sizeof(MemberList));

		member_list->info = info;
		if (found)
			member_list_from_row(member_list, store, context);
		if (cache->member_list != NULL)
			keep_known_heartbeats(member_list, cache->member_list);

		/* Our caller may still be looking at the old one. */
		if (cache->member_list != NULL)
			MemoryContextSetParent(cache->member_list_context, CurrentMemoryContext);
		MemoryContextSetParent(context, cache->context);
		cache->member_list_context = context;
		cache->member_list = member_list;
		cache->balanced_for = 0;
	}
	versions_close(store);
	return cache->member_list;
}

Member *
member_list_find(const MemberList *member_list, const char *name)
{
	for (int i = 0; i < member_list->nmembers; i++)
	{
		if (strcmp(member_list->members[i].name, name) == 0)
			return &member_list->members[i];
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
member_list_find_by_id(const MemberList *member_list, int32 id)
{
	if (member_list->nmembers == 0)
		return NULL;
	return bsearch(&id, member_list->members, member_list->nmembers, sizeof(Member),
				   compare_member_id);
}

MemberList *
member_list_copy(const Topic *topic, const ConsumerGroup *group, const MemberList *member_list)
{
	MemberList *copy = palloc(sizeof(MemberList));

	*copy = *member_list;
	copy->members = palloc(sizeof(Member) * (member_list->nmembers + 1));
	for (int i = 0; i < member_list->nmembers; i++)
		copy->members[i] = member_list->members[i];

	/* The member list may have been written after a resize that we have yet to hear of. */
	copy->nowners = Max(topic->layout.width * group->lanes, member_list->nowners);
	copy->owners = palloc(sizeof(int32) * copy->nowners);
	for (int slot = 0; slot < copy->nowners; slot++)
		copy->owners[slot] = member_list_owner(member_list, slot);
	return copy;
}

MemberList *
member_list_edit(const Topic *topic, const ConsumerGroup *group, bool wait)
{
	if (!object_lock(LOCK_MEMBER_LIST, group->id, 0, ExclusiveLock, wait))
		return NULL;
	return member_list_copy(topic, group, member_list_read(group));
}

void
member_list_abandon(const ConsumerGroup *group)
{
	object_unlock(LOCK_MEMBER_LIST, group->id, 0, ExclusiveLock);
}

void
member_list_clear(MemberList *member_list)
{
	member_list->nmembers = 0;
	member_list->external_until = 0;
	memset(member_list->owners, 0, sizeof(int32) * member_list->nowners);
}

void
member_list_remove(MemberList *member_list, int32 member_id)
{
	Member *member = member_list_find_by_id(member_list, member_id);

	Assert(member != NULL);
	member_list->nmembers--;
	memmove(member, member + 1,
			sizeof(Member) * (member_list->members + member_list->nmembers - member));
	for (int slot = 0; slot < member_list->nowners; slot++)
	{
		if (member_list->owners[slot] == member_id)
			member_list->owners[slot] = NO_MEMBER;
	}
}

void
member_list_write(const ConsumerGroup *group, MemberList *member_list)
{
	VersionStore *store = versions_open(&member_list_table, RowExclusiveLock);
	Datum *elements = palloc(sizeof(Datum) * Max(member_list->nmembers, member_list->nowners));
	Datum  values[MEMBER_LIST_COLUMNS];
	bool   nulls[MEMBER_LIST_COLUMNS] = {false};

	/* member_list_find_by_id relies on this order. */
	for (int i = 1; i < member_list->nmembers; i++)
		Assert(member_list->members[i - 1].id < member_list->members[i].id);

	values[MEMBER_LIST_GROUP_ID] = Int32GetDatum(group->id);
	values[MEMBER_LIST_VERSION] = Int64GetDatum(++member_list->info.version);
	values[MEMBER_LIST_LAST_MEMBER_ID] = Int32GetDatum(member_list->last_member_id);
	for (int i = 0; i < member_list->nmembers; i++)
		elements[i] = Int32GetDatum(member_list->members[i].id);
	values[MEMBER_LIST_MEMBER_IDS] = int32_array(elements, member_list->nmembers);
	for (int i = 0; i < member_list->nmembers; i++)
		elements[i] = CStringGetTextDatum(member_list->members[i].name);
	values[MEMBER_LIST_MEMBER_NAMES] = PointerGetDatum(
		construct_array(elements, member_list->nmembers, TEXTOID, -1, false, TYPALIGN_INT));
	for (int slot = 0; slot < member_list->nowners; slot++)
		elements[slot] = Int32GetDatum(member_list->owners[slot]);
	values[MEMBER_LIST_OWNERS] = int32_array(elements, member_list->nowners);
	values[MEMBER_LIST_KAFKA_UNTIL] = TimestampTzGetDatum(member_list->external_until);
	nulls[MEMBER_LIST_KAFKA_UNTIL] = member_list->external_until == 0;

	group_state_changed();
	versions_append(store, values, nulls);
	maintenance_note_version();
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
	return DatumGetTimestampTz(store->values[HEARTBEAT_SEEN_AT]);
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
	maintenance_note_version();
	versions_close(store);
}

void
heartbeats_delete(const ConsumerGroup *group, int32 member_id)
{
	catalog_execute("DELETE FROM topics_data.heartbeat WHERE group_id = $1 AND member_id = $2",
					INT4_ARG(group->id), INT4_ARG(member_id));
}

/*
 * An ack or a nack writes no heartbeat: that would hold the member's lock until
 * its transaction ends, and block the member's polls on other connections.  But
 * it leaves its time in the lane's position, so we look there.
 */
static TimestampTz
read_last_answer(const ConsumerGroup *group, const MemberList *member_list, int32 member_id)
{
	Topic		  *topic = topic_find_by_id(group->topic_id);
	PositionStore *store;
	TimestampTz	   latest = 0;

	if (topic == NULL)
		return 0;
	store = positions_open(topic, group, false);
	store->skips_done_table = true;
	for (int slot = 0; slot < member_list->nowners; slot++)
	{
		LanePosition position;

		if (member_list->owners[slot] != member_id)
			continue;
		position_read_current(store, slot / group->lanes, slot % group->lanes, &position);
		if (position.member_id == member_id)
			latest = Max(latest, position.served_at);
	}
	positions_close(store);
	return latest;
}

TimestampTz
member_last_seen(const ConsumerGroup *group, const MemberList *member_list, const Member *member)
{
	TimestampTz beat_at = heartbeat_read(group, member->id);
	TimestampTz answered_at = read_last_answer(group, member_list, member->id);

	return Max(beat_at, answered_at);
}

static inline TimestampTz
last_known_sign(const Member *member)
{
	return Max(member->seen_at, member->answered_at);
}

/* The last poll may have come up to one interval after the last heartbeat that it wrote. */
TimestampTz
member_deadline(const ConsumerGroup *group, const MemberList *member_list, Member *member,
				TimestampTz now)
{
	int64		allowed = group->config.session_timeout + heartbeat_interval(group);
	TimestampTz clock;

	if (member_list->external_until != 0)
		return member_list->external_until;
	if (last_known_sign(member) + allowed > now)
		return last_known_sign(member) + allowed;
	member->seen_at = heartbeat_read(group, member->id);

	/* Reading its lanes costs more, so it waits until the member seems to have timed out. */
	clock = GetCurrentTimestamp();
	if (last_known_sign(member) + allowed <= clock && member->answers_read_at < now)
	{
		member->answered_at = read_last_answer(group, member_list, member->id);
		member->answers_read_at = clock;
	}
	return last_known_sign(member) + allowed;
}

bool
member_list_has_external(const MemberList *member_list)
{
	return member_list->nmembers > 0 && member_list->external_until != 0 &&
		   member_list->external_until > GetCurrentTimestamp();
}

bool
member_list_has_polling(const ConsumerGroup *group)
{
	const MemberList *member_list = member_list_read(group);
	TimestampTz		  now = GetCurrentTimestamp();

	for (int i = 0; member_list->external_until == 0 && i < member_list->nmembers; i++)
	{
		if (member_deadline(group, member_list, &member_list->members[i], now) > now)
			return true;
	}
	return false;
}

void
member_list_refuse_external(const Topic *topic, const ConsumerGroup *group,
							const MemberList *member_list)
{
	if (member_list_has_external(member_list))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_IN_USE),
						errmsg("group \"%s\" of topic \"%s\" is in use by Kafka clients",
							   group->name, topic->name),
						errhint("Stop those clients first, or use another group.")));
}

bool
member_list_set_external(const Topic *topic, const ConsumerGroup *group, int nmembers, char **names,
						 int npartitions, const int *owners, TimestampTz until)
{
	MemberList *member_list = member_list_edit(topic, group, false);
	int32		first_id;

	if (member_list == NULL)
		return false;
	if (member_list_has_polling(group))
	{
		member_list_abandon(group);
		return false;
	}

	/* External members get no receipts, so their ids may be given out again. */
	member_list_clear(member_list);
	first_id = member_list->last_member_id + 1;
	member_list->external_until = nmembers > 0 ? until : 0;
	member_list->nmembers = nmembers;
	member_list->members = palloc0(sizeof(Member) * nmembers);
	for (int i = 0; i < nmembers; i++)
		member_list->members[i] = (Member){.id = first_id + i, .name = names[i]};
	for (int slot = 0; slot < Min(member_list->nowners, npartitions * group->lanes); slot++)
	{
		if (owners[slot / group->lanes] >= 0)
			member_list->owners[slot] = first_id + owners[slot / group->lanes];
	}
	member_list_write(group, member_list);
	return true;
}
