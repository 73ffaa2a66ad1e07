/*
 * admin_groups.c
 *	  ListGroups and DeleteGroups.
 *
 * A group with no Kafka members is Empty, whether or not SQL consumers use it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "kafka/coordinator/admin_groups.h"
#include "kafka/coordinator/empty_group.h"
#include "kafka/coordinator/group_choice.h"
#include "kafka/coordinator/group_saving.h"
#include "kafka/coordinator/lease_renewal.h"
#include "kafka/coordinator/saved_group.h"
#include "kafka/coordinator/stored_group.h"
#include "kafka/process/encoding.h"
#include "kafka/process/lock_quota.h"
#include "kafka/topics/admin_call.h"
#include "meta/placement.h"

#define MEMBER_LIST_PATIENCE_MS 1000
#define MEMBER_LIST_RECHECK_MS	2

Outcome
await_member_lists(Request *request)
{
	Millis now = clock_now();

	if ((!leases_have_unpublished() && !groups_have_unsaved()) ||
		now > request->received_at + MEMBER_LIST_PATIENCE_MS)
		return OUTCOME_FORWARD;
	request->retry_at = now + MEMBER_LIST_RECHECK_MS;
	return OUTCOME_RETRY;
}

static bool
passes_filter(const Word *words, int count, const char *value)
{
	for (int i = 0; i < count; i++)
		if (pg_strcasecmp(words[i].value, value) == 0)
			return true;
	return count == 0;
}

static void
list_group(const Request *request, const char *name, const char *protocol_type, const char *state,
		   bool is_consumer)
{
	const ListGroupsRequest *body = request->body;
	ListGroupsResponse		*response = request->response;

	if (passes_filter(body->states.items, body->states.count, state) &&
		passes_filter(body->types.items, body->types.count, group_type_name(is_consumer)))
		response->groups.items[response->groups.count++] =
			(ListedGroup){name, protocol_type, state, group_type_name(is_consumer)};
}

static void
list_live_groups(Request *request, List *live)
{
	ListCell *cell;

	foreach (cell, live)
	{
		const LiveGroup *group = lfirst(cell);
		List			*usable = usable_groups(group->name);

		if (usable != NIL && linitial(usable) == group)
			list_group(request, group->name, group->protocol_type, live_group_state(group),
					   group->is_consumer);
	}
}

typedef struct Listing
{
	List	   *ids;	  /* of the stored groups, in order of name */
	const char *previous; /* the last name that the user may see */
	List	   *names;
	List	   *rows; /* the user's saved groups, in the same order */
} Listing;

static Outcome
note_stored_group(Request *request, int item)
{
	Listing	   *listing = request->progress;
	StoredGroup stored;
	bool		denied;

	if (find_stored_group(list_nth_int(listing->ids, item), &stored, &denied) &&
		strcmp(stored.group->name, listing->previous) != 0)
	{
		listing->previous = pstrdup(stored.group->name);
		listing->names = lappend(listing->names, pstrdup(stored.group->name));
	}
	return OUTCOME_REPLY;
}

/* Merges the two lists.  A name can be in both, and in several rows. */
static void
list_empty_groups(Request *request, const Listing *listing)
{
	const char *previous = "";

	for (int n = 0, r = 0; n < list_length(listing->names) || r < list_length(listing->rows);)
	{
		const GroupRow	 *row = r < list_length(listing->rows) ? list_nth(listing->rows, r) : NULL;
		const char		 *name = n < list_length(listing->names) ? list_nth(listing->names, n) : "";
		const SavedGroup *state = &never_joined;

		if (row != NULL && (name[0] == '\0' || strcmp(row->name, name) <= 0))
		{
			name = row->name;
			state = &row->state;
			r++;
		}
		else
			n++;
		if (strcmp(name, previous) != 0 && usable_groups(client_string(name)) == NIL)
			list_group(request, client_string(name), state->protocol_type, live_group_state(NULL),
					   state->is_consumer);
		previous = name;
	}
}

/* The live groups come in the last step, so that none is listed twice or missed. */
Outcome
handle_list_groups(Request *request)
{
	ListGroupsResponse *response = request->response;
	Listing			   *listing = request->progress;
	List			   *live;

	if (!request->resumed)
	{
		request->progress = listing = palloc(sizeof(Listing));
		*listing = (Listing){stored_group_ids(NULL), "", NIL, own_saved_groups(NULL)};
	}
	if (request_in_steps(request, list_length(listing->ids), note_stored_group) == OUTCOME_PAUSE)
		return OUTCOME_PAUSE;

	live = live_groups();
	response->groups.items =
		palloc((list_length(listing->names) + list_length(listing->rows) + list_length(live)) *
			   sizeof(ListedGroup));
	list_live_groups(request, live);
	list_empty_groups(request, listing);
	return OUTCOME_REPLY;
}

typedef struct Deletion
{
	const char *name;
	List	   *ids; /* of the stored groups that are left */
} Deletion;

/* SQL consumers are members only on the node that they poll. */
static bool
has_members_elsewhere(const StoredGroup *stored)
{
	return topic_is_distributed(stored->topic) &&
		   catalog_execute("SELECT FROM topics_data.node_rows('groups', $1)"
						   " WHERE fields ->> 'group_name' = $2 AND fields ->> 'protocol' = 'sql'",
						   TEXT_ARG(stored->topic->name), TEXT_ARG(stored->group->name)) > 0;
}

static void
require_empty(const StoredGroup *stored)
{
	if (stored_group_has_members(stored->group) || has_members_elsewhere(stored))
		admin_refuse(KAFKA_NON_EMPTY_GROUP, "The group has members.");
}

/* Looks at every topic before any is touched, so that a refusal deletes nothing. */
static void
begin_deletion(Deletion *deletion)
{
	const char *name = group_name_in_database(deletion->name);
	List	   *ids = name != NULL ? stored_group_ids(name) : NIL;
	List	   *rows = name != NULL ? own_saved_groups(name) : NIL;
	bool		denied = false;
	StoredGroup stored;
	ListCell   *cell;

	foreach (cell, ids)
	{
		if (!find_stored_group(lfirst_int(cell), &stored, &denied))
			continue;
		require_empty(&stored);
		deletion->ids = lappend_int(deletion->ids, stored.group->id);
	}
	foreach (cell, rows)
	{
		if (!((GroupRow *) lfirst(cell))->is_empty)
			admin_refuse(KAFKA_NON_EMPTY_GROUP, "The group has members.");
		saved_group_delete(lfirst(cell));
	}
	if (deletion->ids == NIL && rows == NIL)
		admin_refuse(denied ? KAFKA_GROUP_AUTHORIZATION_FAILED : KAFKA_GROUP_ID_NOT_FOUND,
					 "There is no such group of yours.");
}

/* Drops the group from as many topics as one transaction may lock. */
static void
delete_group(void *argument)
{
	Deletion   *deletion = argument;
	StoredGroup stored;
	bool		denied;

	if (deletion->ids == NIL)
		begin_deletion(deletion);
	if (deletion->ids == NIL)
		return;
	do
	{
		if (find_stored_group(llast_int(deletion->ids), &stored, &denied))
		{
			lock_quota_charge_topic(stored.topic->id);
			lock_quota_charge(LOCKS_PER_GROUP);
			group_lock(stored.topic, stored.group->name, ExclusiveLock, true);
			require_empty(&stored);
			admin_sql("SELECT topics.drop_group($1, $2)",
					  SQL_ARGS(TEXT_ARG(stored.topic->name), TEXT_ARG(stored.group->name)));
		}
		deletion->ids = list_delete_last(deletion->ids);
	} while (deletion->ids != NIL && !lock_quota_is_spent());
}

Outcome
handle_delete_groups(Request *request)
{
	DeleteGroupsRequest	 *body = request->body;
	DeleteGroupsResponse *response = request->response;
	AdminCall			  call = {request};
	const char			 *message;

	wire_allocate(response->groups, body->groups.count);
	for (int i = 0; i < body->groups.count; i++)
	{
		Deletion   deletion = {body->groups.items[i].value};
		KafkaError error;

		do
			error = admin_attempt(&call, delete_group, &deletion, &message);
		while (error == KAFKA_OK && deletion.ids != NIL);
		response->groups.items[i] =
			(DeletedGroup){deletion.name, error, error != KAFKA_OK ? message : NULL};
	}
	return OUTCOME_REPLY;
}
