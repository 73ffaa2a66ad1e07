/*
 * move_switch.c
 *	  The parts of a move's switch that SQL cannot do: locks, rolls and changes to groups.
 *
 * move_switch.sql calls them on each node, and has the rest.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "admin/mirror/fields.h"
#include "cluster/request.h"
#include "group/cache.h"
#include "group/change_lanes.h"
#include "group/seek.h"
#include "meta/definition.h"
#include "meta/object_lock.h"
#include "meta/placement.h"
#include "store/maintenance_request.h"
#include "write/roll.h"

/* Returns the level of settings to go back from. */
static int
limit_lock_waits(int timeout_ms)
{
	int level = NewGUCNestLevel();

	set_config_option("lock_timeout", psprintf("%d", timeout_ms), PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
	return level;
}

PG_FUNCTION_INFO_V1(topics_lock_for_move);
Datum
topics_lock_for_move(PG_FUNCTION_ARGS)
{
	int		  settings = limit_lock_waits(PG_GETARG_INT32(2));
	Topic	 *topic = request_topic(fcinfo, TOPIC_ADMIN);
	char	 *what = TextDatumGetCString(PG_GETARG_DATUM(1));
	ListCell *cell;

	if (strcmp(what, "groups") == 0)
	{
		foreach (cell, group_list(topic))
			group_lock(topic, ((ConsumerGroup *) lfirst(cell))->name, ExclusiveLock, true);
		group_state_changed();
	}
	else if (strcmp(what, "consumers") == 0)
		close_consumer_gate(topic);
	else if (strcmp(what, "placement") == 0)
		placement_lock(topic, ExclusiveLock);
	else if (strcmp(what, "table") == 0)
		topic_lock(topic, AccessExclusiveLock, true);
	else if (strcmp(what, "layout") != 0)
		elog(ERROR, "a move has no lock on \"%s\"", what);

	/* The timer can fire just as a lock is granted. */
	CHECK_FOR_INTERRUPTS();
	AtEOXact_GUC(false, settings);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(topics_roll_for_move);
Datum
topics_roll_for_move(PG_FUNCTION_ARGS)
{
	Topic *topic = request_topic(fcinfo, TOPIC_ADMIN);

	roll_now(topic, topic->layout.partitions);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(topics_request_maintenance);
Datum
topics_request_maintenance(PG_FUNCTION_ARGS)
{
	Topic *topic = topic_find(TextDatumGetCString(PG_GETARG_DATUM(0)));

	request_check_caller();
	if (topic != NULL)
		maintenance_at_commit(topic->id, topic->relid);
	PG_RETURN_VOID();
}

/* If that is not the configured number, the group goes back to that once it is quiet. */
PG_FUNCTION_INFO_V1(topics_force_lanes);
Datum
topics_force_lanes(PG_FUNCTION_ARGS)
{
	Topic		  *topic = request_topic(fcinfo, TOPIC_ADMIN);
	ConsumerGroup *group =
		group_open(topic, TextDatumGetCString(PG_GETARG_DATUM(1)), ExclusiveLock);

	if (!PG_ARGISNULL(2))
		group->config.lanes = PG_GETARG_INT32(2);
	if (lane_change_is_pending(group))
		change_lanes(topic, group);
	PG_RETURN_VOID();
}

/* It starts at the earliest records of this node's partitions, as its first use here would. */
PG_FUNCTION_INFO_V1(topics_adopt_group);
Datum
topics_adopt_group(PG_FUNCTION_ARGS)
{
	Topic		  *topic = request_topic(fcinfo, TOPIC_ADMIN);
	Jsonb		  *fields = PG_GETARG_JSONB_P(1);
	ConsumerGroup *group = group_new(topic, field_string(fields, "name"));

	if (group_find(topic, group->name) != NULL)
		PG_RETURN_VOID();

	/* Producers are waiting for us, so we wait for nobody. */
	if (!object_lock(LOCK_NEW_GROUP, topic->id, name_hash(group->name), ExclusiveLock, false) ||
		group_find(topic, group->name) != NULL ||
		(field_flag(fields, "declared") && !definition_lock(topic->id, false)))
		ereport(ERROR, (errcode(ERRCODE_LOCK_NOT_AVAILABLE),
						errmsg("a group of topic \"%s\" is being made", topic->name)));
	group->owner = get_role_oid(field_string(fields, "owner"), false);
	group->stored_config = field_container(fields, "config");
	options_parse(group_options, group->stored_config, &group->config);
	group->declared = field_flag(fields, "declared");
	group->paused = field_flag(fields, "paused");
	group_insert(group);
	seek_new_group(topic, group, SEEK_EARLIEST);
	PG_RETURN_VOID();
}
