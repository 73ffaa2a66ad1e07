/*
 * group_restore.c
 *	  Taking up the saved groups as the listener starts.
 *
 * Every session and rebalance gets its full time anew.  A request that was held
 * went with its connection, and the client sends it again.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kafka/coordinator/group_restore.h"
#include "kafka/coordinator/group_saving.h"
#include "kafka/coordinator/lease_renewal.h"
#include "kafka/coordinator/rebalance.h"
#include "kafka/coordinator/saved_group.h"
#include "kafka/coordinator/subscription.h"
#include "kafka/process/encoding.h"

#define LOCK_RETRY_US 100000

typedef struct Loaded
{
	List *rows;
	List *members; /* a list for each row */
} Loaded;

/* The bytes need not be aligned, as they are copied. */
static void
restore_set(PartitionSet *place, Bytes bytes)
{
	Bytes copy = {0};

	replace_bytes(&copy, bytes);
	*place = set_from_bytes(copy);
}

static GroupMember *
restore_member(const SavedMember *saved)
{
	GroupMember	  *member = member_create(saved->id, saved->instance_id);
	ConsumerState *consumer = &member->consumer;

	member->number = saved->number;
	member->role = (Oid) saved->role;
	member->session_timeout_ms = saved->session_timeout_ms;
	member->rebalance_timeout_ms = saved->rebalance_timeout_ms;
	replace_string(&member->client_id, saved->client_id);
	replace_string(&member->host, saved->host);
	replace_bytes(&member->assignment, saved->assignment);
	replace_names(&member->topics, words_as_names(saved->topics.items, saved->topics.count));
	member_set_protocols(member, saved->protocols.items, saved->protocols.count);

	consumer->epoch = saved->epoch;
	consumer->previous_epoch = saved->previous_epoch;
	consumer->is_waiting = saved->is_waiting;
	replace_string(&consumer->rack, saved->rack);
	replace_string(&consumer->assignor, saved->assignor);
	replace_string(&consumer->pattern, saved->pattern);
	replace_names(&consumer->names, words_as_names(saved->names.items, saved->names.count));
	restore_set(&consumer->subscribed, saved->subscribed);
	restore_set(&consumer->target, saved->target);
	restore_set(&consumer->assigned, saved->assigned);
	restore_set(&consumer->revoking, saved->revoking);
	return member;
}

static void
restore_group(const GroupRow *row, List *members)
{
	const SavedGroup *state = &row->state;
	LiveGroup		 *group = live_group_create(row->name, (Client){row->founder, state->anonymous},
												state->protocol_type);
	ListCell		 *cell;

	group->is_consumer = state->is_consumer;
	group->state = members != NIL ? state->phase : GROUP_EMPTY;
	group->generation = state->generation;
	group->target_epoch = state->target_epoch;
	replace_string(&group->protocol, state->protocol);
	foreach (cell, members)
	{
		GroupMember *member = restore_member(lfirst(cell));

		group->members = keep_in_list(group->members, member);
		group->saving.last_number = member->number;
		if (member->number == state->leader)
		{
			llast(group->members) = linitial(group->members);
			linitial(group->members) = member;
		}
	}
	group->saving.has_rows = members != NIL;
	if (members == NIL)
		save_soon(group, NULL);
	coordinator_restart_clocks(group);
	leases_publish_soon(group);
}

/* This only reads, so that it can be tried again. */
static bool
load_groups(void *argument)
{
	Loaded	 *loaded = argument;
	List	 *rows = saved_groups_exist() ? saved_groups(NULL) : NIL;
	ListCell *cell;

	foreach (cell, rows)
	{
		GroupRow *row = lfirst(cell);

		if (row->is_empty)
			continue;
		loaded->members = lappend(loaded->members, saved_members(row));
		loaded->rows = lappend(loaded->rows, row);
		row->name = pstrdup(client_string(row->name));
	}
	return true;
}

void
groups_restore(void)
{
	for (;;)
	{
		Loaded	   loaded = {0};
		ErrorData *error = try_transaction(load_groups, &loaded);

		if (error == NULL)
		{
			for (int i = 0; i < list_length(loaded.rows); i++)
				restore_group(list_nth(loaded.rows, i), list_nth(loaded.members, i));
			return;
		}
		if (!error_is_retryable(error))
		{
			log_error(error);
			return;
		}
		pg_usleep(LOCK_RETRY_US);
		CHECK_FOR_INTERRUPTS();
	}
}
