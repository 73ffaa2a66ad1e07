/*
 * admin_groups.c
 *	  ListGroups, DescribeGroups and DeleteGroups.
 *
 * A group with no Kafka members is Empty, whether or not SQL consumers use it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "kafka/coordinator/admin_groups.h"
#include "kafka/coordinator/group_choice.h"
#include "kafka/coordinator/lease_renewal.h"
#include "kafka/coordinator/stored_group.h"
#include "kafka/coordinator/subscription.h"
#include "kafka/process/encoding.h"
#include "kafka/process/lock_quota.h"
#include "kafka/topics/admin_call.h"

#define GROUP_TYPE				"classic"
#define MEMBER_LIST_PATIENCE_MS 1000
#define MEMBER_LIST_RECHECK_MS	2

Outcome
await_member_lists(Request *request)
{
	Millis now = clock_now();

	if (!leases_have_unpublished() || now > request->received_at + MEMBER_LIST_PATIENCE_MS)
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
list_group(const Request *request, const char *name, const char *protocol_type, GroupPhase state)
{
	const ListGroupsRequest *body = request->body;
	ListGroupsResponse		*response = request->response;

	if (passes_filter(body->states.items, body->states.count, group_state_name(state)) &&
		passes_filter(body->types.items, body->types.count, GROUP_TYPE))
		response->groups.items[response->groups.count++] =
			(ListedGroup){name, protocol_type, group_state_name(state), GROUP_TYPE};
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
			list_group(request, group->name, group->protocol_type, group->state);
	}
}

typedef struct Listing
{
	List	   *ids;	  /* of the stored groups, in order of name */
	const char *previous; /* the last name that the user may see */
	List	   *names;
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
		listing->previous = stored.group->name;
		listing->names = lappend(listing->names, pstrdup(client_string(stored.group->name)));
	}
	return OUTCOME_REPLY;
}

/* The live groups come in the last step, so that none is listed twice or missed. */
Outcome
handle_list_groups(Request *request)
{
	ListGroupsResponse *response = request->response;
	Listing			   *listing = request->progress;
	List			   *live;
	ListCell		   *cell;

	if (!request->resumed)
	{
		request->progress = listing = palloc(sizeof(Listing));
		*listing = (Listing){stored_group_ids(NULL), ""};
	}
	if (request_in_steps(request, list_length(listing->ids), note_stored_group) == OUTCOME_PAUSE)
		return OUTCOME_PAUSE;

	live = live_groups();
	response->groups.items =
		palloc((list_length(listing->names) + list_length(live)) * sizeof(ListedGroup));
	list_live_groups(request, live);
	foreach (cell, listing->names)
		if (usable_groups(lfirst(cell)) == NIL)
			list_group(request, lfirst(cell), CONSUMER_PROTOCOL_TYPE, GROUP_EMPTY);
	return OUTCOME_REPLY;
}

static const char *
copy_string(const char *string)
{
	return string != NULL ? pstrdup(string) : NULL;
}

static Bytes
copy_bytes(Bytes bytes)
{
	if (bytes.len > 0)
		bytes.data = memcpy(palloc(bytes.len), bytes.data, bytes.len);
	return bytes;
}

/*
 * Namesakes are shown as one group, in the state of the first.  Everything is
 * copied, as the groups may change before the request's last step.
 */
static void
describe_live_groups(List *groups, DescribedGroup *out)
{
	const LiveGroup *group = linitial(groups);
	bool			 stable = group->state == GROUP_STABLE;
	List			*members = NIL;
	ListCell		*cell;

	foreach (cell, groups)
		members = list_concat(members, ((LiveGroup *) lfirst(cell))->members);
	out->state = group_state_name(group->state);
	out->protocol_type = copy_string(group->protocol_type);
	out->protocol = stable ? copy_string(group->protocol) : NULL;
	wire_allocate(out->members, list_length(members));
	for (int i = 0; i < out->members.count; i++)
	{
		const GroupMember *member = list_nth(members, i);

		out->members.items[i] =
			(DescribedMember){copy_string(member->id),
							  copy_string(member->instance_id),
							  copy_string(member->client_id),
							  copy_string(member->host),
							  copy_bytes(member_metadata(member, out->protocol)),
							  copy_bytes(member->assignment)};
	}
}

static void
describe_group(const Request *request, DescribedGroup *out)
{
	List	   *usable = usable_groups(out->name);
	const char *name = group_name_in_database(out->name);
	bool		denied = false;

	if (usable != NIL)
		describe_live_groups(usable, out);
	else if (name != NULL && has_stored_group(name, &denied))
	{
		out->state = group_state_name(GROUP_EMPTY);
		out->protocol_type = CONSUMER_PROTOCOL_TYPE;
	}
	else if (denied || live_groups_named(out->name) != NIL)
		out->error = KAFKA_GROUP_AUTHORIZATION_FAILED;
	else
	{
		out->state = "Dead";
		if (request->header.version >= 6)
		{
			out->error = KAFKA_GROUP_ID_NOT_FOUND;
			out->message = name != NULL ? psprintf("Group %s not found.", out->name) : NULL;
		}
	}
	out->operations = ((DescribeGroupsRequest *) request->body)->want_operations && !out->error
						  ? MAY_READ | MAY_DELETE | MAY_DESCRIBE
						  : OPERATIONS_OMITTED;
}

static Outcome
describe_item(Request *request, int item)
{
	DescribedGroup *out = &((DescribeGroupsResponse *) request->response)->groups.items[item];

	out->name = ((DescribeGroupsRequest *) request->body)->groups.items[item].value;
	describe_group(request, out);
	return OUTCOME_REPLY;
}

Outcome
handle_describe_groups(Request *request)
{
	int count = ((DescribeGroupsRequest *) request->body)->groups.count;

	wire_allocate_once(((DescribeGroupsResponse *) request->response)->groups, count);
	return request_in_steps(request, count, describe_item);
}

typedef struct Deletion
{
	const char *name;
	List	   *ids; /* of the stored groups that are left */
} Deletion;

static void
require_empty(const StoredGroup *stored)
{
	if (stored_group_has_members(stored->group))
		admin_refuse(KAFKA_NON_EMPTY_GROUP, "The group has members.");
}

/* Looks at every topic before any is touched, so that a refusal deletes nothing. */
static void
begin_deletion(Deletion *deletion)
{
	const char *name = group_name_in_database(deletion->name);
	List	   *ids = name != NULL ? stored_group_ids(name) : NIL;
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
	if (deletion->ids == NIL)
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
		response->groups.items[i] = (NamedError){deletion.name, error};
	}
	return OUTCOME_REPLY;
}
