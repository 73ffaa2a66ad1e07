/*
 * consumer_heartbeat.c
 *	  ConsumerGroupHeartbeat, the one request of a member of the consumer protocol.
 *
 * A field that is null has not changed.  The handler may pause while it resolves
 * the subscription, and may need the group worker to take leases.  Each time it
 * starts again by finding the member, and it changes nothing until the last time.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "kafka/coordinator/assignors.h"
#include "kafka/coordinator/consumer_heartbeat.h"
#include "kafka/coordinator/group_choice.h"
#include "kafka/coordinator/group_saving.h"
#include "kafka/coordinator/lease_renewal.h"
#include "kafka/coordinator/membership.h"
#include "kafka/coordinator/migration.h"
#include "kafka/coordinator/rebalance.h"
#include "kafka/coordinator/reconcile.h"
#include "kafka/coordinator/resolution.h"
#include "kafka/coordinator/stored_group.h"
#include "kafka/coordinator/subscription.h"
#include "kafka/process/settings.h"
#include "kafka/records/topic_access.h"
#include "meta/invalidation.h"

/* Where the catalog keeps changing, a subscription is resolved for at most this part of the time. */
#define RESOLUTION_SHARE 50

/* What lasts across a pause. */
typedef struct Progress
{
	const char *client_id;
	Resolution *resolution; /* NULL if the member's topics stand */
} Progress;

typedef struct Beat
{
	Request								*request;
	const ConsumerGroupHeartbeatRequest *body;
	LiveGroup							*group; /* these two are NULL until a joiner has them */
	GroupMember							*member;
	PartitionSet						*owned; /* or NULL */
	List								*names;
	const char							*pattern;
	bool								 resubscribes;
} Beat;

/* Returns false, for the convenience of checks. */
static bool
refuse(const Beat *beat, KafkaError error, const char *message)
{
	*(ConsumerGroupHeartbeatResponse *) beat->request->response =
		(ConsumerGroupHeartbeatResponse){.error = error, message};
	return false;
}

static bool
is_blank(const char *string)
{
	return string != NULL && string[strspn(string, " \t\r\n")] == '\0';
}

static bool
same_string(const char *a, const char *b)
{
	return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

static const char *
find_mistake(const ConsumerGroupHeartbeatRequest *body, int version)
{
	if ((version >= 1 || body->epoch != JOIN_EPOCH) && is_blank(body->member_id))
		return "The member id is empty.";
	if (is_blank(body->group) || is_blank(body->instance_id) || is_blank(body->rack))
		return "The group id, instance id or rack is empty.";
	if (strlen(body->member_id) > MAX_NAME_BYTES ||
		(body->instance_id != NULL && strlen(body->instance_id) > MAX_INSTANCE_ID_BYTES))
		return "The member id or instance id is too long.";
	if (body->epoch < STATIC_LEAVE_EPOCH)
		return "The member epoch is invalid.";
	if (body->epoch == STATIC_LEAVE_EPOCH && body->instance_id == NULL)
		return "Only a static member can leave for a while.";
	if (body->epoch == JOIN_EPOCH && (body->rebalance_timeout_ms == -1 || body->owned.count != 0 ||
									  (body->topics.count < 0 && body->pattern == NULL)))
		return "A member that joins needs a rebalance timeout, a subscription and no partitions.";
	if (body->topics.count > MAX_GROUP_TOPICS)
		return "The subscription has too many topics.";
	return NULL;
}

static bool
check_request(const Beat *beat)
{
	const char *mistake = find_mistake(beat->body, beat->request->header.version);
	const char *assignor = beat->body->assignor;

	if (mistake != NULL)
		return refuse(beat, KAFKA_INVALID_REQUEST, mistake);
	if (assignor != NULL && strcmp(assignor, UNIFORM_ASSIGNOR) != 0 &&
		strcmp(assignor, RANGE_ASSIGNOR) != 0)
		return refuse(beat, KAFKA_UNSUPPORTED_ASSIGNOR, "The assignors are uniform and range.");
	if (group_name_in_database(beat->body->group) == NULL)
		return refuse(beat, KAFKA_INVALID_GROUP_ID,
					  "The group id is too long, or cannot be stored.");
	return true;
}

static PartitionSet *
read_owned(const ConsumerGroupHeartbeatRequest *body)
{
	PartitionSet *owned = body->owned.count >= 0 ? palloc0(sizeof(PartitionSet)) : NULL;

	if (owned == NULL)
		return NULL;
	wire_foreach (IdPartitions, each, body->owned)
	{
		Topic *topic;

		find_topic_by_uuid(each->id, TOPIC_DESCRIBE, &topic);
		for (int p = 0; topic != NULL && p < each->partitions.count; p++)
			set_append(owned, (SetPartition){topic->id, each->partitions.items[p].value});
	}
	set_sort(owned);
	return owned;
}

/* A member that missed our last answer has the epoch before, and nothing that it should not. */
static bool
has_valid_epoch(const Beat *beat)
{
	const ConsumerState *consumer = &beat->member->consumer;

	return beat->body->epoch < 0 || beat->body->epoch == consumer->epoch ||
		   (beat->body->epoch == consumer->previous_epoch && consumer->epoch > 0 &&
			beat->owned != NULL && set_difference(*beat->owned, consumer->assigned).count == 0);
}

/*
 * Kafka says GROUP_ID_NOT_FOUND if it has no such group, which ends the consumer.
 * Here a restore from a dump can cause that, so we have the member join again.
 */
static bool
find_member(Beat *beat)
{
	const ConsumerGroupHeartbeatRequest *body = beat->body;
	KafkaError error = identify_member(body->group, body->member_id, body->instance_id, NULL,
									   &beat->group, &beat->member);

	if (error == KAFKA_OK && member_is_classic(beat->member))
		error = KAFKA_UNKNOWN_MEMBER_ID;
	if (error == KAFKA_OK && !has_valid_epoch(beat))
		error = KAFKA_FENCED_MEMBER_EPOCH;
	return error == KAFKA_OK || refuse(beat, error, NULL);
}

/* A static member that means to come back keeps its partitions until its session ends. */
static void
leave(const Beat *beat)
{
	ConsumerState *consumer = &beat->member->consumer;

	*(ConsumerGroupHeartbeatResponse *) beat->request->response = (ConsumerGroupHeartbeatResponse){
		.member_id = beat->body->member_id, .epoch = beat->body->epoch};
	if (beat->body->epoch != STATIC_LEAVE_EPOCH)
	{
		coordinator_remove(beat->group, beat->member);
		return;
	}
	consumer->epoch = STATIC_LEAVE_EPOCH;
	replace_set(&consumer->revoking, (PartitionSet){0});
	coordinator_set_deadline(beat->member, false);
	save_soon(beat->group, beat->member);
}

static void
read_subscription(Beat *beat)
{
	const ConsumerGroupHeartbeatRequest *body = beat->body;
	const ConsumerState					*known = beat->member ? &beat->member->consumer : NULL;

	beat->names = body->topics.count < 0 && known != NULL
					  ? known->names
					  : sort_distinct(words_as_names(body->topics.items, body->topics.count));
	beat->pattern = body->pattern == NULL && known != NULL ? known->pattern : body->pattern;
	if (beat->pattern != NULL && beat->pattern[0] == '\0')
		beat->pattern = NULL;
	beat->resubscribes = known == NULL || !same_string(beat->pattern, known->pattern) ||
						 (beat->names != known->names && !same_names(beat->names, known->names));
}

static bool
needs_resolution(const Beat *beat)
{
	const ConsumerState *known = beat->member ? &beat->member->consumer : NULL;

	return beat->resubscribes || !known->is_admitted ||
		   (known->resolved_changes != catalog_changes && clock_now() >= known->resolve_after);
}

/* A named topic that is made later, and granted a moment after that, is no error. */
static bool
check_resolution(const Beat *beat, const Resolution *resolution, List **related)
{
	if (resolution->bad_pattern != NULL)
		return refuse(beat, KAFKA_INVALID_REGULAR_EXPRESSION,
					  psprintf("The regular expression is refused: %s.", resolution->bad_pattern));
	if (resolution->names_a_forbidden_topic && beat->resubscribes)
		return refuse(beat, KAFKA_TOPIC_AUTHORIZATION_FAILED, NULL);
	if (!related_groups(beat->body->group, CONSUMER_PROTOCOL_TYPE, resolution->topics, related))
		return refuse(beat, KAFKA_GROUP_AUTHORIZATION_FAILED, NULL);
	if (beat->group != NULL)
		*related = lcons(beat->group, list_delete_ptr(*related, beat->group));
	if (subscribes_to_too_many(*related, resolution->topics) ||
		has_too_many_partitions(*related != NIL ? linitial(*related) : NULL,
								resolution->subscribed))
		return refuse(beat, KAFKA_INVALID_REQUEST, "The group has too many topics or partitions.");
	return true;
}

/*
 * The worker gets a request of our making, which names the topics.  More can appear
 * before its approval is back, so the connection remembers what that is for.
 */
static bool
is_admitted(const Beat *beat, const Resolution *resolution)
{
	Request						 *request = beat->request;
	ConsumerGroupHeartbeatRequest body = {beat->body->group};
	uint64						  topics = 0;
	StringInfoData				  frame;

	if (beat->member != NULL && beat->member->consumer.is_admitted &&
		same_names(beat->member->topics, resolution->topics))
		return true;
	for (int i = 0; i < resolution->subscribed.count; i++)
		topics = hash_bytes_uint32_extended(resolution->subscribed.items[i].topic_id, topics);
	if (request->approved && request->connection->admitted_topics == topics)
		return true;
	request->connection->first_approved = false;
	request->connection->admitted_topics = topics;

	body.topics.items = names_as_words(resolution->topics, &body.topics.count);
	initStringInfo(&frame);
	wire_write(&frame, RequestHeader_layout, &request->header, 0, false);
	wire_write_integer(&frame, 0, 1);
	wire_write(&frame, ConsumerGroupHeartbeatRequest_layout, &body, request->header.version, true);
	request->substitute = (Bytes){frame.data, frame.len};
	return false;
}

static Size
subscription_size(const Beat *beat, const Resolution *resolution)
{
	return names_size(beat->names) + names_size(resolution->topics) +
		   (beat->pattern != NULL ? strlen(beat->pattern) : 0);
}

/* Finds or makes the member of a request that joins. */
static bool
join(Beat *beat)
{
	const ConsumerGroupHeartbeatRequest *body = beat->body;
	const char	*id = body->member_id[0] != '\0' ? body->member_id : make_member_id("member");
	GroupMember *member = live_group_member(beat->group, id, body->instance_id);
	GroupMember *same_id = live_group_member(beat->group, id, NULL);
	const char	*obstacle;

	if (same_id != NULL && (same_id != member || member_is_classic(same_id)))
		return refuse(beat, KAFKA_INVALID_REQUEST, "Another member has this id.");
	if (member != same_id && !member_is_classic(member) &&
		member->consumer.epoch != STATIC_LEAVE_EPOCH)
		return refuse(beat, KAFKA_UNRELEASED_INSTANCE_ID, "Another member has this instance id.");
	if (member == NULL && live_group_is_full(beat->group))
		return refuse(beat, KAFKA_GROUP_MAX_SIZE_REACHED, NULL);

	if (beat->group == NULL)
	{
		beat->group = live_group_create(body->group, beat->request->client, CONSUMER_PROTOCOL_TYPE);
		beat->group->is_consumer = true;
		beat->group->state = GROUP_STABLE;
		beat->group->generation = FIRST_GROUP_EPOCH;
	}
	else if (!beat->group->is_consumer && (obstacle = upgrade_group(beat->group)) != NULL)
		return refuse(beat, KAFKA_GROUP_ID_NOT_FOUND,
					  psprintf("The group has classic members, and %s.", obstacle));
	if (member == NULL)
	{
		member = member_create(id, body->instance_id);
		beat->group->members = keep_in_list(beat->group->members, member);
	}
	replace_string(&member->id, id);
	member_set_protocols(member, NULL, 0);
	member_set_client(member, beat->request, ((Progress *) beat->request->progress)->client_id);
	member->session_timeout_ms = kafka_settings.consumer_session_timeout_ms;
	member->consumer.epoch = JOIN_EPOCH;
	coordinator_note_alive(member);
	coordinator_set_deadline(member, false);
	leases_publish_soon(beat->group);
	save_soon(beat->group, member);
	beat->member = member;
	return true;
}

/* Returns whether the topics or their sizes have changed. */
static bool
adopt(LiveGroup *group, GroupMember *member, const Resolution *resolution)
{
	member->consumer.is_admitted = true;
	member->consumer.resolved_changes = resolution->changes;
	member->consumer.resolve_after = clock_now() + RESOLUTION_SHARE * resolution->cost / 1000;
	if (!same_names(member->topics, resolution->topics))
	{
		replace_names(&member->topics, resolution->topics);
		leases_publish_soon(group);
		save_soon(group, member);
	}
	return set_subscribed(group, member, resolution->subscribed);
}

/*
 * Members with the same role and subscription share the result.  That saves their
 * work, and spreads a new topic over them at once.  Returns whether any has changed.
 */
static bool
apply_resolution(const Beat *beat, const Resolution *resolution)
{
	ConsumerState *own = &beat->member->consumer;
	bool		   changed =
		!same_names(own->names, beat->names) || !same_string(own->pattern, beat->pattern);
	ListCell *cell;

	if (changed)
	{
		replace_names(&own->names, beat->names);
		replace_string(&own->pattern, beat->pattern);
		save_soon(beat->group, beat->member);
	}
	foreach (cell, beat->group->members)
	{
		GroupMember *member = lfirst(cell);

		if (member == beat->member ||
			(!member_is_classic(member) && member->role == beat->request->client.role &&
			 member->consumer.resolved_changes < resolution->changes &&
			 same_string(member->consumer.pattern, own->pattern) &&
			 same_names(member->consumer.names, own->names)))
			changed |= adopt(beat->group, member, resolution);
	}
	return changed;
}

/* Returns whether the group needs new targets. */
static bool
update_details(const Beat *beat)
{
	const ConsumerGroupHeartbeatRequest *body = beat->body;
	GroupMember							*member = beat->member;
	bool new_assignor = body->assignor && !same_string(body->assignor, member->consumer.assignor);
	bool new_rack = body->rack != NULL && !same_string(body->rack, member->consumer.rack);
	bool new_timeout = body->rebalance_timeout_ms != -1 &&
					   body->rebalance_timeout_ms != member->rebalance_timeout_ms;

	member->session_timeout_ms = kafka_settings.consumer_session_timeout_ms;
	coordinator_note_alive(member);
	if (new_assignor)
		replace_string(&member->consumer.assignor, body->assignor);
	if (new_rack)
		replace_string(&member->consumer.rack, body->rack);
	if (new_timeout)
		member->rebalance_timeout_ms = body->rebalance_timeout_ms;
	if (new_assignor || new_rack || new_timeout)
		save_soon(beat->group, member);
	return new_assignor;
}

/* A client sends every field when it may have missed an answer, and then gets its assignment too. */
static void
answer(const Beat *beat, bool assignment_changed)
{
	const ConsumerGroupHeartbeatRequest *body = beat->body;
	ConsumerGroupHeartbeatResponse		*response = beat->request->response;
	AssignedTopic						*topics;
	int32								 count;

	*response = (ConsumerGroupHeartbeatResponse){
		.member_id = beat->member->id,
		.epoch = beat->member->consumer.epoch,
		.interval_ms = Min(kafka_settings.consumer_heartbeat_interval_ms,
						   kafka_settings.consumer_session_timeout_ms / 3)};
	if (!assignment_changed && (body->rebalance_timeout_ms == -1 || beat->owned == NULL ||
								(body->topics.count < 0 && body->pattern == NULL)))
		return;
	topics = list_by_topic(beat->member->consumer.assigned, &count);
	response->assignment = palloc(sizeof(IdAssignment));
	wire_allocate(response->assignment->topics, count);
	for (int t = 0; t < count; t++)
		response->assignment->topics.items[t] =
			(IdPartitions){topics[t].id, {topics[t].partitions.items, topics[t].partitions.count}};
}

/* Settles on a group, as the member's topics may tie it to a namesake. */
static bool
enter_group(Beat *beat, const Resolution *resolution, List *related)
{
	LiveGroup *group;

	if (beat->resubscribes &&
		!coordinator_has_room(beat->request, subscription_size(beat, resolution)))
		return refuse(beat, KAFKA_GROUP_MAX_SIZE_REACHED, NULL);
	group = settle_on_group(related, resolution->topics);
	if (beat->member != NULL)
		return group == beat->group || refuse(beat, KAFKA_UNKNOWN_MEMBER_ID, NULL);
	beat->group = group;
	return join(beat);
}

Outcome
handle_consumer_group_heartbeat(Request *request)
{
	Beat	  beat = {request, request->body};
	Progress *progress = request->progress;
	bool	  needs_targets = false;
	List	 *related;

	if (!check_request(&beat))
		return OUTCOME_REPLY;
	beat.owned = read_owned(beat.body);
	if (beat.body->epoch != JOIN_EPOCH && !find_member(&beat))
		return OUTCOME_REPLY;
	if (beat.body->epoch < 0)
	{
		leave(&beat);
		return reply_when_saved(beat.group, request);
	}
	read_subscription(&beat);
	if (!request->resumed)
	{
		request->progress = progress = palloc(sizeof(Progress));
		*progress =
			(Progress){request_client_id(request),
					   needs_resolution(&beat) ? resolution_begin(beat.names, beat.pattern) : NULL};
	}
	if (progress->resolution != NULL)
	{
		if (!resolution_continue(progress->resolution, request))
			return OUTCOME_PAUSE;
		if (!check_resolution(&beat, progress->resolution, &related))
			return OUTCOME_REPLY;
		if (!is_admitted(&beat, progress->resolution))
			return OUTCOME_FORWARD;
		if (!enter_group(&beat, progress->resolution, related))
			return OUTCOME_REPLY;
		needs_targets = apply_resolution(&beat, progress->resolution);
	}
	if (beat.member == NULL)
		elog(ERROR, "a Kafka member has joined without a subscription");
	needs_targets |= update_details(&beat);
	if (needs_targets || beat.member->consumer.previous_epoch == NO_EPOCH)
		advance_group_epoch(beat.group);
	answer(&beat, reconcile(beat.group, beat.member, beat.owned));

	/* A heartbeat that has nothing new to say need not wait for the other members' changes. */
	if (beat.member->last_change <= beat.group->saving.saved)
		return OUTCOME_REPLY;
	return reply_when_saved(beat.group, request);
}
