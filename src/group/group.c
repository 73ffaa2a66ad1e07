/*
 * group.c
 *	  A consumer group's own row: look-up, locks, privileges and changes.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "group/cache.h"
#include "group/filter.h"
#include "group/group.h"
#include "meta/catalog_scan.h"
#include "meta/definition.h"
#include "meta/parts.h"
#include "read/wakeup.h"
#include "store/dispatcher_request.h"

enum
{
	GROUP_ID,
	GROUP_TOPIC_ID,
	GROUP_NAME,
	GROUP_OWNER,
	GROUP_CONFIG,
	GROUP_LANES,
	GROUP_PAUSED,
	GROUP_GENERATION,
	GROUP_SECRET,
	GROUP_DECLARED,
	GROUP_COLUMNS
};

static const CatalogColumn group_columns[] = {
	[GROUP_ID] = {"id", INT4OID},		   [GROUP_TOPIC_ID] = {"topic_id", INT4OID},
	[GROUP_NAME] = {"name", TEXTOID},	   [GROUP_OWNER] = {"owner", REGROLEOID},
	[GROUP_CONFIG] = {"config", JSONBOID}, [GROUP_LANES] = {"lanes", INT4OID},
	[GROUP_PAUSED] = {"paused", BOOLOID},  [GROUP_GENERATION] = {"generation", INT4OID},
	[GROUP_SECRET] = {"secret", INT8OID},  [GROUP_DECLARED] = {"declared", BOOLOID},
};

static CatalogTable group_table = CATALOG_TABLE("consumer_group", group_columns);

static const char *const out_of_range_choices[] = {"error", "earliest", "latest", NULL};
static const char *const suspended_choices[] = {"no", "owner", "mirror", NULL};

#define FIELD(name) offsetof(GroupConfig, name)

/* clang-format off */
#define OPTIONS_OF_ANY_GROUP \
	{"owner", OPTION_STRING, FIELD(owner)}, \
	{"lanes", OPTION_INT, FIELD(lanes), "1", "1", CppAsString2(MAX_LANES)}, \
	{"session_timeout", OPTION_DURATION, FIELD(session_timeout), "45s", "10ms", "1 day"}, \
	{"dead_letter_topic", OPTION_STRING, FIELD(dead_letter_topic)}, \
	{"max_attempts", OPTION_INT, FIELD(max_attempts), "5", "1", "1000000"}, \
	{"out_of_range", OPTION_CHOICE, FIELD(out_of_range), "error", .choices = out_of_range_choices}, \
	{"filter", OPTION_STRING, FIELD(filter)}
#define OPTIONS_OF_SUBSCRIPTION \
	{"workers", OPTION_INT, FIELD(workers), "1", "1", CppAsString2(MAX_SUBSCRIPTION_WORKERS)}, \
	{"max_records", OPTION_INT, FIELD(max_records), "500", "1", "1000000"}, \
	{"retry_after", OPTION_DURATION, FIELD(retry_after), "1s", NULL, "1 day"}
/* clang-format on */

const Option settable_group_options[] = {OPTIONS_OF_ANY_GROUP, {NULL}};
const Option subscription_options[] = {OPTIONS_OF_ANY_GROUP, OPTIONS_OF_SUBSCRIPTION, {NULL}};
const Option defined_group_options[] = {
	OPTIONS_OF_ANY_GROUP,
	OPTIONS_OF_SUBSCRIPTION,
	{"handler", OPTION_STRING, FIELD(handler)},
	{"suspended", OPTION_CHOICE, FIELD(suspended), "no", .choices = suspended_choices},
	{NULL}};

/* Every consume parses the settings, so it is spared those that do not apply. */
static const Option *
stored_options(Jsonb *config)
{
	JsonbValue handler;

	return getKeyJsonValueFromContainer(&config->root, "handler", strlen("handler"), &handler)
			   ? group_options
			   : settable_group_options + 1;
}

static ConsumerGroup *
group_from_row(const Datum *values)
{
	ConsumerGroup *group = palloc0(sizeof(ConsumerGroup));

	group->id = DatumGetInt32(values[GROUP_ID]);
	group->topic_id = DatumGetInt32(values[GROUP_TOPIC_ID]);
	group->name = TextDatumGetCString(values[GROUP_NAME]);
	group->owner = DatumGetObjectId(values[GROUP_OWNER]);
	group->stored_config = DatumGetJsonbPCopy(values[GROUP_CONFIG]);
	group->lanes = Max(1, Min(DatumGetInt32(values[GROUP_LANES]), MAX_LANES));
	group->paused = DatumGetBool(values[GROUP_PAUSED]);
	group->generation = DatumGetInt32(values[GROUP_GENERATION]);
	group->secret = DatumGetInt64(values[GROUP_SECRET]);
	group->declared = DatumGetBool(values[GROUP_DECLARED]);
	options_parse(stored_options(group->stored_config), group->stored_config, &group->config);
	if (group->config.filter != NULL)
		group->filter = filter_create(group->config.filter);
	return group;
}

/*
 * SnapshotSelf shows what is committed now and takes no predicate locks.  It
 * can miss or repeat a row that is being updated, but not under the group's lock.
 */
static List *
scan_groups(const char *index, int first_column, int nkeys, const Datum *keys, bool locked)
{
	Snapshot	snapshot = locked ? SnapshotSelf : register_latest_snapshot();
	List	   *groups = NIL;
	CatalogScan scan;

	catalog_scan_begin(&scan, &group_table, index, snapshot, first_column, nkeys, keys);
	while (catalog_scan_next(&scan))
		groups = lappend(groups, group_from_row(scan.values));
	catalog_scan_end(&scan);
	if (!locked)
		UnregisterSnapshot(snapshot);
	return groups;
}

static bool
group_exists(int32 id)
{
	return group_find_by_id(id) != NULL;
}

static List *
scan_topic_groups(const Topic *topic, const char *name, bool locked)
{
	Datum keys[] = {Int32GetDatum(topic->id), name != NULL ? CStringGetTextDatum(name) : 0};

	group_cache_forget_dropped(group_exists);
	return scan_groups("consumer_group_topic_id_name_key", GROUP_TOPIC_ID, name != NULL ? 2 : 1,
					   keys, locked);
}

static ConsumerGroup *
only_group(List *groups)
{
	Assert(list_length(groups) <= 1);
	return groups != NIL ? linitial(groups) : NULL;
}

ConsumerGroup *
group_find(const Topic *topic, const char *name)
{
	return only_group(scan_topic_groups(topic, name, false));
}

ConsumerGroup *
group_find_locked(const Topic *topic, const char *name)
{
	return only_group(scan_topic_groups(topic, name, true));
}

List *
group_list(const Topic *topic)
{
	return scan_topic_groups(topic, NULL, false);
}

ConsumerGroup *
group_find_by_id(int32 id)
{
	return only_group(
		scan_groups("consumer_group_pkey", GROUP_ID, 1, &(Datum){Int32GetDatum(id)}, false));
}

bool
group_allows(const Topic *topic, const ConsumerGroup *group, Oid role)
{
	return has_privs_of_role(role, group->owner) || topic_allows(topic, role, TOPIC_ADMIN);
}

void
group_check_access(const Topic *topic, const ConsumerGroup *group)
{
	if (!group_allows(topic, group, GetUserId()))
		ereport(
			ERROR,
			(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			 errmsg("permission denied for group \"%s\" of topic \"%s\"", group->name, topic->name),
			 errhint("A group belongs to the role that made it. Use another name, or become a "
					 "member of that role.")));
}

bool
group_lock(const Topic *topic, const char *name, LOCKMODE mode, bool wait)
{
	return object_lock(LOCK_GROUP, topic->id, name_hash(name), mode, wait);
}

void
group_unlock(const Topic *topic, const char *name, LOCKMODE mode)
{
	object_unlock(LOCK_GROUP, topic->id, name_hash(name), mode);
}

/*
 * If the lock is busy, we check the group before we queue for it.  So a role that
 * may not use the group cannot hold up those that may, and nobody waits for a
 * group whose creation has not committed.
 */
ConsumerGroup *
group_try_open(const Topic *topic, const char *name, LOCKMODE mode)
{
	ConsumerGroup *group;

	if (!group_lock(topic, name, mode, false))
	{
		group = group_find(topic, name);
		if (group == NULL)
			return NULL;
		group_check_access(topic, group);
		group_lock(topic, name, mode, true);
	}
	group = group_find_locked(topic, name);
	if (group == NULL)
		group_unlock(topic, name, mode);
	else
		group_check_access(topic, group);
	return group;
}

void
group_not_found(const Topic *topic, const char *name)
{
	ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
					errmsg("topic \"%s\" has no group \"%s\"", topic->name, name),
					errhint("See topics.groups, or call topics.create_group().")));
}

ConsumerGroup *
group_open(const Topic *topic, const char *name, LOCKMODE mode)
{
	ConsumerGroup *group = group_try_open(topic, name, mode);

	if (group == NULL)
		group_not_found(topic, name);
	return group;
}

ConsumerGroup *
group_new(const Topic *topic, const char *name)
{
	ConsumerGroup *group = palloc0(sizeof(ConsumerGroup));

	group->topic_id = topic->id;
	group->name = pstrdup(name);
	group->owner = GetUserId();
	group->stored_config = options_merge(group_options, NULL, NULL);
	options_parse(group_options, group->stored_config, &group->config);
	group->lanes = (int) group->config.lanes;
	return group;
}

static void
store_group(const char *statement, const ConsumerGroup *group)
{
	catalog_execute(statement, INT4_ARG(group->id), INT4_ARG(group->topic_id),
					TEXT_ARG(group->name), (SqlArg){REGROLEOID, ObjectIdGetDatum(group->owner)},
					JSONB_ARG(group->stored_config), INT4_ARG(group->lanes),
					BOOL_ARG(group->paused), INT4_ARG(group->generation), INT8_ARG(group->secret),
					BOOL_ARG(group->declared));
	CommandCounterIncrement();
	if (group->declared)
		definition_store(group->topic_id);
	if (group->config.handler != NULL)
		dispatcher_reload_at_commit();
	group_state_changed();
	wakeup_at_end(group->topic_id);
}

void
group_insert(ConsumerGroup *group)
{
	Assert(group->id == 0);
	if (!pg_strong_random(&group->secret, sizeof(group->secret)))
		elog(ERROR, "could not generate a random secret");
	group->id = (int32) catalog_next_id("group_ids");
	group->lanes = (int) group->config.lanes;
	group->generation = 0;
	store_group("INSERT INTO topics_data.consumer_group (id, topic_id, name, owner, config, lanes,"
				" paused, generation, secret, declared, created_at)"
				" VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, now())",
				group);
}

void
group_update(const ConsumerGroup *group)
{
	store_group("UPDATE topics_data.consumer_group"
				" SET owner = $4, config = $5, lanes = $6, paused = $7, generation = $8,"
				" declared = $10"
				" WHERE id = $1",
				group);
}

void
group_delete(const ConsumerGroup *group)
{
	catalog_execute("DELETE FROM topics_data.consumer_group WHERE id = $1", INT4_ARG(group->id));
	parts_delete(PART_OF_GROUP, group->id);
	CommandCounterIncrement();
	if (group->declared)
		definition_store(group->topic_id);
	wakeup_at_end(group->topic_id);
}

void
groups_delete_of_topic(int32 topic_id)
{
	ListCell *cell;

	foreach (cell, catalog_query_ids(
					   "DELETE FROM topics_data.consumer_group WHERE topic_id = $1 RETURNING id",
					   SQL_ARGS(INT4_ARG(topic_id))))
		parts_delete(PART_OF_GROUP, lfirst_int(cell));
}
