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
#include "kafka/coordinator/lease_renewal.h"
#include "kafka/coordinator/membership.h"
#include "kafka/coordinator/stored_group.h"
#include "kafka/coordinator/subscription.h"
#include "kafka/process/encoding.h"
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

Outcome
handle_list_groups(Request *request)
{
	ListGroupsResponse *response = request->response;
	bool				denied;
	List			   *stored = stored_groups(NULL, &denied);
	List			   *live = live_groups();
	const char		   *previous = "";
	ListCell		   *cell;

	response->groups.items =
		palloc((list_length(stored) + list_length(live)) * sizeof(ListedGroup));
	foreach (cell, live)
	{
		const LiveGroup *group = lfirst(cell);

		if (may_use_group(group))
			list_group(request, group->name, group->protocol_type, group->state);
	}
	foreach (cell, stored)
	{
		const char *name = client_string(((StoredGroup *) lfirst(cell))->group->name);

		if (strcmp(name, previous) != 0 && live_group_find(name) == NULL)
			list_group(request, name, CONSUMER_PROTOCOL_TYPE, GROUP_EMPTY);
		previous = name;
	}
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

/* Copies everything, as the group may change before the request's last step. */
static void
describe_live_group(const LiveGroup *group, DescribedGroup *out)
{
	bool stable = group->state == GROUP_STABLE;

	out->state = group_state_name(group->state);
	out->protocol_type = copy_string(group->protocol_type);
	out->protocol = stable ? copy_string(group->protocol) : NULL;
	wire_allocate(out->members, list_length(group->members));
	for (int i = 0; i < out->members.count; i++)
	{
		const GroupMember *member = list_nth(group->members, i);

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
	const LiveGroup *live = live_group_find(out->name);
	const char		*name = group_name_in_database(out->name);
	bool			 denied = live != NULL && !may_use_group(live);

	if (live != NULL && !denied)
		describe_live_group(live, out);
	else if (live == NULL && name != NULL && stored_groups(name, &denied) != NIL)
	{
		out->state = group_state_name(GROUP_EMPTY);
		out->protocol_type = CONSUMER_PROTOCOL_TYPE;
	}
	else if (denied)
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

static void
delete_group(void *argument)
{
	const char *name = group_name_in_database(((Word *) argument)->value);
	bool		denied = false;
	List	   *groups = name != NULL ? stored_groups(name, &denied) : NIL;
	ListCell   *cell;

	if (groups == NIL)
		admin_refuse(denied ? KAFKA_GROUP_AUTHORIZATION_FAILED : KAFKA_GROUP_ID_NOT_FOUND,
					 "There is no such group of yours.");
	foreach (cell, groups)
	{
		const StoredGroup *stored = lfirst(cell);

		group_lock(stored->topic, name, ExclusiveLock, true);
		if (stored_group_has_members(stored->group))
			admin_refuse(KAFKA_NON_EMPTY_GROUP, "The group has members.");
		admin_sql("SELECT topics.drop_group($1, $2)",
				  SQL_ARGS(TEXT_ARG(stored->topic->name), TEXT_ARG(name)));
	}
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
		response->groups.items[i] =
			(NamedError){body->groups.items[i].value,
						 admin_attempt(&call, delete_group, &body->groups.items[i], &message)};
	return OUTCOME_REPLY;
}
