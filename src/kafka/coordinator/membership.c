/*
 * membership.c
 *	  JoinGroup, SyncGroup, Heartbeat and LeaveGroup.
 */
#include "postgres.h"

#include "kafka/coordinator/group_saving.h"
#include "kafka/coordinator/migration.h"
#include "kafka/coordinator/group_choice.h"
#include "kafka/coordinator/membership.h"
#include "kafka/coordinator/rebalance.h"
#include "kafka/coordinator/stored_group.h"
#include "kafka/coordinator/subscription.h"

#define MIN_SESSION_TIMEOUT_MS 6000
#define MAX_SESSION_TIMEOUT_MS 1800000

KafkaError
identify_member(const char *name, const char *member_id, const char *instance_id,
				const int32 *generation, LiveGroup **group, GroupMember **member)
{
	*group = group_of_member(name, member_id, instance_id);
	if (name[0] == '\0')
		return KAFKA_INVALID_GROUP_ID;
	if (*group != NULL && !may_use_group(*group))
		return KAFKA_GROUP_AUTHORIZATION_FAILED;
	return coordinator_identify(*group, member_id, instance_id, generation, member);
}

/* The same for the classic protocol's requests, which the other protocol's members may not send. */
static KafkaError
identify_classic(const char *name, const char *member_id, const char *instance_id,
				 const int32 *generation, LiveGroup **group, GroupMember **member)
{
	KafkaError error = identify_member(name, member_id, instance_id, generation, group, member);

	return error == KAFKA_OK && !member_is_classic(*member) ? KAFKA_UNKNOWN_MEMBER_ID : error;
}

bool
subscribes_to_too_many(List *groups, List *added)
{
	List *topics = list_concat_copy(
		added, groups != NIL ? ((LiveGroup *) linitial(groups))->published_topics : NIL);

	return list_length(topics) > MAX_GROUP_TOPICS &&
		   list_length(sort_distinct(topics)) > MAX_GROUP_TOPICS;
}

/* Also sets *related, as related_groups does. */
static KafkaError
check_join(const JoinGroupRequest *body, List *topics, List **related)
{
	if (group_name_in_database(body->group) == NULL)
		return KAFKA_INVALID_GROUP_ID;
	if (!related_groups(body->group, body->protocol_type, topics, related))
		return KAFKA_GROUP_AUTHORIZATION_FAILED;
	if (body->session_timeout_ms < MIN_SESSION_TIMEOUT_MS ||
		body->session_timeout_ms > MAX_SESSION_TIMEOUT_MS)
		return KAFKA_INVALID_SESSION_TIMEOUT;
	if (body->protocol_type[0] == '\0' || body->protocols.count == 0 ||
		body->protocols.count > MAX_GROUP_PROTOCOLS)
		return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
	if (body->instance_id != NULL && strlen(body->instance_id) > MAX_INSTANCE_ID_BYTES)
		return KAFKA_INVALID_REQUEST;
	return subscribes_to_too_many(*related, topics) ? KAFKA_INVALID_REQUEST : KAFKA_OK;
}

/*
 * From version 4 a new member is first given its id and must ask again, so that
 * a join which it abandons leaves no member behind.  We note the id on its
 * connection.  A join that passes the checks goes to the group worker for its
 * leases, and then comes here again, approved.
 */
Outcome
handle_join_group(Request *request)
{
	JoinGroupRequest  *body = request->body;
	JoinGroupResponse *response = request->response;
	Connection		  *connection = request->connection;
	const char		  *new_id = NULL;
	List			  *topics = subscribed_topics(body);
	List			  *related = NIL;
	LiveGroup		  *group = NULL;
	GroupMember		  *member;
	bool			   mixed;

	*response = (JoinGroupResponse){
		.error = check_join(body, topics, &related), -1, .member_id = body->member_id};
	if (response->error != KAFKA_OK)
		return OUTCOME_REPLY;
	if (body->member_id[0] == '\0')
		new_id = make_member_id(body->instance_id != NULL ? body->instance_id
														  : request_client_id(request));
	else if (connection->offered_member_id != NULL &&
			 strcmp(connection->offered_member_id, body->member_id) == 0)
		new_id = body->member_id;
	else
		response->error = identify_classic(body->group, body->member_id, body->instance_id, NULL,
										   &group, &member);

	if (body->member_id[0] == '\0' && body->instance_id == NULL && request->header.version >= 4)
	{
		if (connection->offered_member_id != NULL)
			pfree(connection->offered_member_id);
		connection->offered_member_id = MemoryContextStrdup(connection->context, new_id);
		response->member_id = new_id;
		response->error = KAFKA_MEMBER_ID_REQUIRED;
	}
	if (response->error != KAFKA_OK)
		return OUTCOME_REPLY;
	if (!request->approved)
		return OUTCOME_FORWARD;

	/* A member stays in its group if it can. */
	if (group != NULL)
		related = lcons(group, list_delete_ptr(related, group));
	group = settle_on_group(related, topics);
	mixed = group != NULL && group->is_consumer;
	response->error =
		mixed ? mixed_join(request, group, new_id) : coordinator_join(request, group, new_id);
	if (response->error != KAFKA_OK)
		return OUTCOME_REPLY;
	if (new_id == body->member_id)
		connection->offered_member_id[0] = '\0';
	return mixed ? reply_when_saved(group, request) : OUTCOME_HELD;
}

Outcome
handle_sync_group(Request *request)
{
	SyncGroupRequest  *body = request->body;
	SyncGroupResponse *response = request->response;
	LiveGroup		  *group;
	GroupMember		  *member;

	response->error = identify_classic(body->group, body->member_id, body->instance_id,
									   &body->generation, &group, &member);
	if (response->error == KAFKA_OK && group->is_consumer)
	{
		response->error = mixed_sync(request, member);
		return OUTCOME_REPLY;
	}
	if (response->error == KAFKA_OK)
		response->error = coordinator_sync(request, group, member);
	return response->error == KAFKA_OK ? OUTCOME_HELD : OUTCOME_REPLY;
}

Outcome
handle_heartbeat(Request *request)
{
	HeartbeatRequest  *body = request->body;
	HeartbeatResponse *response = request->response;
	LiveGroup		  *group;
	GroupMember		  *member;

	response->error = identify_classic(body->group, body->member_id, body->instance_id,
									   &body->generation, &group, &member);
	if (response->error == KAFKA_OK && group->is_consumer)
		response->error = mixed_heartbeat(group, member);
	else if (response->error == KAFKA_OK && group->state == GROUP_PREPARING_REBALANCE)
		response->error = KAFKA_REBALANCE_IN_PROGRESS;
	return OUTCOME_REPLY;
}

static KafkaError
leave(const char *name, const char *member_id, const char *instance_id)
{
	LiveGroup	*group;
	GroupMember *member;
	KafkaError	 error;

	/* An administrator removes a static member by its instance id alone. */
	if (instance_id != NULL && member_id[0] == '\0')
		member_id = NULL;
	error = identify_member(name, member_id, instance_id, NULL, &group, &member);
	if (error == KAFKA_OK)
		coordinator_remove(group, member);
	return error;
}

static Outcome
leave_item(Request *request, int item)
{
	LeaveGroupRequest	*body = request->body;
	const LeavingMember *member = &body->members.items[item];

	((LeaveGroupResponse *) request->response)->members.items[item] =
		(LeftMember){member->member_id, member->instance_id,
					 leave(body->group, member->member_id, member->instance_id)};
	return OUTCOME_REPLY;
}

Outcome
handle_leave_group(Request *request)
{
	LeaveGroupRequest  *body = request->body;
	LeaveGroupResponse *response = request->response;

	if (body->member_id != NULL)
		response->error = leave(body->group, body->member_id, NULL);
	wire_allocate_once(response->members, body->members.count);
	return request_in_steps(request, body->members.count, leave_item);
}
