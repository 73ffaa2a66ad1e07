/*
 * copy_groups.c
 *	  Making the groups and their positions the source's.
 *
 * Members and receipts stay behind.  So a lane is as if its member had left.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "admin/admin.h"
#include "admin/mirror/copy_waiting.h"
#include "group/group_config.h"
#include "group/partition_positions.h"
#include "meta/parts.h"
#include "util/args.h"

/* Beyond so many groups' locks we lock the whole topic instead, to spare the lock table. */
#define MAX_GROUP_LOCKS 100

#define NUMBERS_PER_RANGE 4

typedef struct GroupsCopy
{
	MirrorStep	  *step;
	Bitmapset	  *seen; /* the ids of the groups that the source has */
	MemoryContext  context;
	int			   locks;
	ConsumerGroup *group; /* whose positions are being copied */
} GroupsCopy;

void
groups_adopt(const MirrorStep *step)
{
	ListCell *cell;

	/* These came with the schema, and would run on the records that we copy. */
	foreach (cell, group_list(step->topic))
	{
		ConsumerGroup *group = lfirst(cell);

		if (group->config.handler == NULL)
			continue;
		group = group_open(step->topic, group->name, ExclusiveLock);
		group_set(group, "suspended", "mirror");
		group_update(group);
	}
	catalog_execute(
		"INSERT INTO topics_data.mirror_group (group_id, own_digest)"
		" SELECT id, topics_data.positions_digest(id) FROM topics_data.consumer_group"
		" WHERE topic_id = $1 AND id NOT IN (SELECT group_id FROM topics_data.mirror_group)",
		INT4_ARG(step->topic->id));
}

void
groups_check_unmoved(const MirrorStep *step, int32 only_id)
{
	Jsonb *moved = fields_query(
		"SELECT jsonb_build_object('name', g.name) FROM topics_data.consumer_group g"
		" LEFT JOIN topics_data.mirror_group m ON m.group_id = g.id WHERE g.topic_id = $1"
		" AND $2 IN (0, g.id) AND coalesce(m.own_digest <> topics_data.positions_digest(g.id),"
		/* A group that was made here matters only once the source has one of its name. */
		"  $2 <> 0 AND EXISTS (SELECT FROM topics_data.cursor c"
		"   WHERE c.group_id = g.id AND (c.next_offset > 0 OR c.delivered_to > 0))) LIMIT 1",
		SQL_ARGS(INT4_ARG(step->topic->id), INT4_ARG(only_id)));

	if (moved != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("cannot mirror topic \"%s\", as its group \"%s\" has been used here",
						step->topic->name, field_string(moved, "name")),
				 errdetail("The source's positions would make it handle records again."),
				 errhint("If the consumers have switched to this server, stop mirroring. If not, "
						 "drop the group here, and the next call copies it again.")));
}

/* Returns the group as it is once we have the lock. */
static ConsumerGroup *
lock_group(GroupsCopy *copy, const char *name)
{
	const Topic	  *topic = copy->step->topic;
	ConsumerGroup *group;

	if (copy->locks++ < MAX_GROUP_LOCKS)
		group_lock(topic, name, ExclusiveLock, true);
	else
		admin_lock(topic, AccessExclusiveLock);
	group = group_find(topic, name);
	if (group != NULL)
		groups_check_unmoved(copy->step, group->id);
	return group;
}

static int64
offset_field(Jsonb *fields, const char *name)
{
	return field_number(fields, name, 0, MAX_MIRRORED_OFFSET);
}

static void
add_done_ranges(LanePosition *position, Jsonb *fields, int64 end)
{
	int	   count;
	int64 *numbers = field_numbers(fields, "done", &count);

	for (int i = 0; i + NUMBERS_PER_RANGE <= count; i += NUMBERS_PER_RANGE)
	{
		DoneRange range = {numbers[i], numbers[i + 1], numbers[i + 2], Min(numbers[i + 3], end)};

		if (range.lanes > MAX_LANES || range.lane < 0 || range.lane >= range.lanes ||
			range.from < 0)
			bad_field("done");
		if (range.from < range.end)
			ranges_add(&position->done, range);
	}
}

static void
take_failures(LanePosition *position, Jsonb *fields)
{
	int	   count;
	int64 *delays = field_numbers(fields, "delays", &count);

	position->suspect_offset = field_number(fields, "suspect_offset", -1, MAX_MIRRORED_OFFSET);
	position->attempts = (int32) field_number(fields, "attempts", 0, PG_INT32_MAX);
	position->retry_at = field_time(fields, "retry_at");
	position->last_error = field_optional_string(fields, "last_error");
	position->untried_from = offset_field(fields, "untried_from");
	position->last_attempt_at = field_time(fields, "last_attempt_at");
	position->delays =
		delays_from_datums(int64_array(delays, count), field_text_array(fields, "delay_reasons"));
	position->dead_letters = offset_field(fields, "dead_letters");
	position->resets =
		(PositionResets){offset_field(fields, "resets"), offset_field(fields, "skipped"),
						 field_time(fields, "reset_at")};
}

static void
take_position(Jsonb *fields, Bytes unused, void *context)
{
	GroupsCopy	  *copy = context;
	PositionStore *store = positions_open(copy->step->topic, copy->group, true);
	int partition = (int) field_number(fields, "partition", 0, copy->step->topic->layout.width - 1);
	int lane = (int) field_number(fields, "lane", 0, store->group->lanes - 1);
	int64		 next_offset = field_number(fields, "next_offset", -1, PG_INT64_MAX);
	int64		 end = copy->step->end_offsets[partition];
	LanePosition position;

	position_lock(store, partition, lane, true, &position);
	if (position.info.version != 0)
		bad_field("lane");
	position.unset = next_offset < 0;
	position.next_offset = Max(next_offset, 0);
	position.beyond_end = field_number(fields, "beyond_end", 0, PG_INT64_MAX);
	if (position.next_offset > end)
		position_mark_beyond_end(store, &position, end);
	position.served_at = field_time(fields, "served_at");
	position.delivered_to = Min(offset_field(fields, "delivered_to"), end);
	position.metadata = field_optional_string(fields, "metadata");
	add_done_ranges(&position, fields, end);
	take_failures(&position, fields);
	position_advance(store, &position, position.next_offset);
	position_write(store, &position);
	positions_close(store);
}

static void
copy_positions(GroupsCopy *copy, ConsumerGroup *group)
{
	MirrorStep *step = copy->step;

	copy->group = group;
	source_ask(&step->source, "positions", FIELDS("'group', $1", TEXT_ARG(group->name)),
			   take_position, copy);
	redriven_copy(step, group);
}

/* As in a restore, the topic's owner stands in for a role that is missing or cannot read. */
static Oid
owner_here(const Topic *topic, Jsonb *fields)
{
	char *name = field_optional_string(fields, "owner");
	Oid	  role = name != NULL ? get_role_oid(name, true) : InvalidOid;

	if (OidIsValid(role) && topic_allows(topic, role, TOPIC_READ))
		return role;
	return GetSysCacheOid1(RELOID, Anum_pg_class_relowner, ObjectIdGetDatum(topic->relid));
}

/* The source runs the handler.  Here it waits for someone who may run it as the group's owner. */
static Jsonb *
config_here(Jsonb *fields)
{
	Jsonb *config = field_container(fields, "config");

	if (field_optional_string(config, "handler") == NULL)
		return config;
	return group_config_with(config, "suspended", "mirror");
}

static bool
has_config(const ConsumerGroup *group, Jsonb *fields, Oid owner)
{
	return group->owner == owner &&
		   compareJsonbContainers(&group->stored_config->root, &config_here(fields)->root) == 0;
}

/* With the checks of topics.configure_group(), so that the caller gains no privilege. */
static void
take_config(const Topic *topic, ConsumerGroup *group, Jsonb *fields, Oid owner)
{
	Jsonb *config = options_merge(group_options, NULL, config_here(fields));
	char  *dead_letters = field_optional_string(config, "dead_letter_topic");
	char  *owner_name = GetUserNameFromId(owner, false);

	if (dead_letters != NULL && topic_find(dead_letters) == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("group \"%s\" of topic \"%s\" needs dead-letter topic \"%s\"",
							   group->name, topic->name, dead_letters),
						errhint("Mirror or create that topic first.")));
	if (strcmp(owner_name, field_string(fields, "owner")) != 0)
		ereport(NOTICE, (errmsg("group \"%s\" of topic \"%s\" goes to role \"%s\"", group->name,
								topic->name, owner_name),
						 errdetail("Role \"%s\" does not exist here, or cannot read the topic.",
								   field_string(fields, "owner")),
						 errhint("Grant it SELECT on the topic's table, and mirror again.")));
	group->stored_config = config;
	group_change_config(topic, group, FIELDS("'owner', $1", TEXT_ARG(owner_name)));
}

static bool
is_up_to_date(const MirrorStep *step, const ConsumerGroup *group, Jsonb *fields, Oid owner)
{
	return !step_is_complete(step) ||
		   (has_config(group, fields, owner) && group->paused == field_flag(fields, "paused") &&
			catalog_execute(
				"SELECT FROM topics_data.mirror_group WHERE group_id = $1 AND source_digest = $2",
				INT4_ARG(group->id), TEXT_ARG(field_string(fields, "digest"))) > 0);
}

/* A group comes before its positions can, so that retain_unread holds our own retention back. */
static ConsumerGroup *
copy_group(GroupsCopy *copy, const char *name, Jsonb *fields, Oid owner)
{
	MirrorStep	  *step = copy->step;
	ConsumerGroup *group = lock_group(copy, name);
	bool		   complete = step_is_complete(step);

	if (group != NULL && group->declared != field_flag(fields, "declared"))
	{
		group_delete(group);
		group = NULL;
	}
	if (group == NULL)
	{
		group = group_new(step->topic, name);
		group->declared = field_flag(fields, "declared");
		take_config(step->topic, group, fields, owner);
		group_insert(group);
	}
	else if (!has_config(group, fields, owner))
		take_config(step->topic, group, fields, owner);

	/* Positions may move back, so what backends have cached must go. */
	parts_delete(PART_OF_GROUP, group->id);
	group->generation++;
	group->lanes = (int) field_number(fields, "lanes", 1, MAX_LANES);
	group->paused = field_flag(fields, "paused");
	group_update(group);
	if (complete)
		copy_positions(copy, group);
	catalog_execute("INSERT INTO topics_data.mirror_group (group_id, source_digest, own_digest)"
					" VALUES ($1, $2, topics_data.positions_digest($1))",
					INT4_ARG(group->id), TEXT_ARG(complete ? field_string(fields, "digest") : ""));
	return group;
}

static void
take_group(Jsonb *fields, Bytes unused, void *context)
{
	GroupsCopy	  *copy = context;
	char		  *name = field_string(fields, "name");
	ConsumerGroup *group = group_find(copy->step->topic, name);
	Oid			   owner = owner_here(copy->step->topic, fields);
	MemoryContext  caller;

	if (name[0] == '\0' || strlen(name) > MAX_NAME_BYTES)
		bad_field("name");
	if (group == NULL || !is_up_to_date(copy->step, group, fields, owner))
		group = copy_group(copy, name, fields, owner);
	caller = MemoryContextSwitchTo(copy->context);
	copy->seen = bms_add_member(copy->seen, group->id);
	MemoryContextSwitchTo(caller);
}

/* A group that was made here after the first call, and that the source lacks, is left alone. */
void
groups_copy(MirrorStep *step)
{
	GroupsCopy copy = {step, NULL, CurrentMemoryContext};
	ListCell  *cell;

	source_ask(&step->source, "groups", NULL, take_group, &copy);
	foreach (cell, catalog_query_ids("SELECT g.id FROM topics_data.consumer_group g"
									 " JOIN topics_data.mirror_group m ON m.group_id = g.id"
									 " WHERE g.topic_id = $1",
									 SQL_ARGS(INT4_ARG(step->topic->id))))
	{
		ConsumerGroup *group =
			bms_is_member(lfirst_int(cell), copy.seen) ? NULL : group_find_by_id(lfirst_int(cell));

		if (group != NULL && (group = lock_group(&copy, group->name)) != NULL)
			group_delete(group);
	}
}

bool
groups_miss_records(const MirrorStep *step)
{
	const Layout *layout = &step->topic->layout;
	bool		  missing = false;
	ListCell	 *cell;

	foreach (cell, group_list(step->topic))
	{
		PositionStore *store = positions_open(step->topic, lfirst(cell), false);

		for (int p = 0; p < layout->width && !missing; p++)
		{
			int64 offset;

			if (layout->lost_below[p] <= step->source_start[p])
				continue;
			offset = positions_next_offset(store, p);
			missing = offset >= step->source_lost_below[p] && offset < layout->lost_below[p];
		}
		positions_close(store);
	}
	return missing;
}
