/*
 * manage.c
 *	  Creating, configuring, pausing and dropping groups.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "group/change_lanes.h"
#include "group/group_config.h"
#include "group/lane_limit.h"
#include "group/manage.h"
#include "group/seek.h"
#include "util/args.h"

/*
 * Lets one transaction at a time create a group of that name.  The group's own
 * lock would not do, as those who merely look for the group take that too.
 */
static bool
lock_new_name(const Topic *topic, const char *name, bool wait)
{
	return object_lock(LOCK_NEW_GROUP, topic->id, name_hash(name), ExclusiveLock, wait);
}

/*
 * The caller has locked the name.  Returns the group as it is if it exists.
 * "config" is NULL for a group that is made by its first use.
 */
static ConsumerGroup *
create_if_missing(const Topic *topic, const char *name, TimestampTz start, Jsonb *config,
				  bool *created)
{
	ConsumerGroup *group;

	group_lock(topic, name, ShareLock, true);
	group = group_find_locked(topic, name);
	*created = group == NULL;
	if (*created)
	{
		group = group_new(topic, name);
		group->declared = config != NULL;
		group_change_config(topic, group, config);
		lane_limit_check_change(topic, group, 0);
		group_insert(group);
		seek_new_group(topic, group, start);
	}
	return group;
}

static void
check_auto_create(const Topic *topic, const char *name)
{
	if (!topic->config.auto_create_groups)
		group_not_found(topic, name);
}

ConsumerGroup *
group_open_or_create(const Topic *topic, const char *name, bool *created)
{
	ConsumerGroup *group = group_try_open(topic, name, ShareLock);

	*created = false;
	if (group != NULL)
		return group;

	check_auto_create(topic, name);
	prevent_if_read_only("topics.create_group()");
	if (!lock_new_name(topic, name, false))
		return NULL;
	group = create_if_missing(topic, name, SEEK_EARLIEST, NULL, created);
	group_check_access(topic, group);
	if (*created)
		ereport(NOTICE,
				(errmsg("created group \"%s\" of topic \"%s\", starting at the earliest records",
						name, topic->name)));
	return group;
}

void
group_declare_if_missing(const Topic *topic, const char *name)
{
	bool created;

	if (group_find(topic, name) == NULL)
	{
		lock_new_name(topic, name, true);
		create_if_missing(topic, name, SEEK_EARLIEST, options_merge(group_options, NULL, NULL),
						  &created);
	}
}

/* It has no positions, so its policy is what takes each lane to the earliest record. */
ConsumerGroup *
group_as_if_created(const Topic *topic, const char *name)
{
	ConsumerGroup *group = group_new(topic, name);

	check_auto_create(topic, name);
	group->config.out_of_range = OUT_OF_RANGE_EARLIEST;
	return group;
}

static Datum
create_group(FunctionCallInfo fcinfo, TimestampTz start)
{
	char  *name = name_arg(fcinfo, 1, "group_name");
	Jsonb *config =
		options_merge(settable_group_options, NULL, PG_ARGISNULL(3) ? NULL : PG_GETARG_JSONB_P(3));
	bool   if_not_exists = DatumGetBool(required_arg(fcinfo, 4, "if_not_exists"));
	bool   created = false;
	Topic *topic;

	prevent_if_read_only("topics.create_group()");
	topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	if (group_find(topic, name) == NULL)
	{
		lock_new_name(topic, name, true);
		create_if_missing(topic, name, start, config, &created);
	}
	if (!created)
		ereport(if_not_exists ? NOTICE : ERROR,
				(errcode(ERRCODE_DUPLICATE_OBJECT),
				 errmsg("topic \"%s\" already has a group \"%s\"%s", topic->name, name,
						if_not_exists ? ", skipping" : ""),
				 if_not_exists ? 0 : errhint("Pass if_not_exists => true to accept that.")));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(topics_create_group);
Datum
topics_create_group(PG_FUNCTION_ARGS)
{
	return create_group(fcinfo, seek_target_arg(fcinfo, 2, "start"));
}

PG_FUNCTION_INFO_V1(topics_create_group_at_time);
Datum
topics_create_group_at_time(PG_FUNCTION_ARGS)
{
	return create_group(fcinfo, DatumGetTimestampTz(required_arg(fcinfo, 2, "start")));
}

/* Waits for the group's consumers to end their transactions. */
static ConsumerGroup *
open_for_change(FunctionCallInfo fcinfo, const char *command, Topic **topic)
{
	prevent_if_read_only(command);
	*topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	return group_open(*topic, name_arg(fcinfo, 1, "group_name"), ExclusiveLock);
}

void
group_configure(const Topic *topic, ConsumerGroup *group, Jsonb *changes)
{
	int lanes_before = most_lanes(group);

	group_change_config(topic, group, changes);
	lane_limit_check_change(topic, group, lanes_before);

	/* Kafka clients fetch whole partitions, so neither lanes nor a filter can apply to them. */
	if (lane_change_is_pending(group) || group->filter != NULL)
		member_list_refuse_external(topic, group, member_list_read(group));
	group_update(group);
	if (lane_change_is_pending(group))
		lane_change_if_quiet(topic, group);
}

PG_FUNCTION_INFO_V1(topics_configure_group);
Datum
topics_configure_group(PG_FUNCTION_ARGS)
{
	Jsonb		  *changes = DatumGetJsonbP(required_arg(fcinfo, 2, "config"));
	Topic		  *topic;
	ConsumerGroup *group = open_for_change(fcinfo, "topics.configure_group()", &topic);

	group_configure(topic, group, changes);
	PG_RETURN_VOID();
}

static Datum
set_paused(FunctionCallInfo fcinfo, const char *command, bool paused)
{
	Topic		  *topic;
	ConsumerGroup *group = open_for_change(fcinfo, command, &topic);

	/* Kafka clients fetch on their own, and would not notice. */
	if (paused)
		member_list_refuse_external(topic, group, member_list_read(group));
	group->paused = paused;
	group_update(group);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(topics_pause);
Datum
topics_pause(PG_FUNCTION_ARGS)
{
	return set_paused(fcinfo, "topics.pause()", true);
}

PG_FUNCTION_INFO_V1(topics_resume);
Datum
topics_resume(PG_FUNCTION_ARGS)
{
	return set_paused(fcinfo, "topics.resume()", false);
}

PG_FUNCTION_INFO_V1(topics_drop_group);
Datum
topics_drop_group(PG_FUNCTION_ARGS)
{
	Topic		  *topic;
	ConsumerGroup *group = open_for_change(fcinfo, "topics.drop_group()", &topic);

	member_list_refuse_external(topic, group, member_list_read(group));
	group_delete(group);
	PG_RETURN_VOID();
}
