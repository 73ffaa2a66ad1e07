/*
 * commit_check.c
 *	  Whether a client may commit or fetch a group's offsets now.
 */
#include "postgres.h"

#include "kafka/coordinator/empty_group.h"
#include "kafka/coordinator/commit_check.h"
#include "kafka/coordinator/group_choice.h"
#include "kafka/coordinator/membership.h"
#include "kafka/coordinator/stored_group.h"
#include "kafka/coordinator/subscription.h"
#include "kafka/records/topic_access.h"

/* Whether or not the client may read it.  Returns NULL if there is none. */
static Topic *
committed_topic(const CommitTopic *commit)
{
	Topic *topic;

	find_topic_by_name_or_uuid(commit->name, commit->id, TOPIC_READ, &topic);
	return topic;
}

static List *
topic_names(const CommitTopic *topics, int count)
{
	List *names = NIL;

	for (int i = 0; i < count; i++)
	{
		const Topic *topic = topics[i].name == NULL ? committed_topic(&topics[i]) : NULL;

		if (topics[i].name != NULL || topic != NULL)
			names =
				lappend(names, topic != NULL ? topic->name : unconstify(char *, topics[i].name));
	}
	return sort_distinct(names);
}

/* A commit that crossed a change of epoch is good if the member has had its partitions all along. */
static bool
has_owned_since(const ConsumerState *consumer, int32 epoch, const CommitTopic *topics, int count)
{
	for (int t = 0; t < count; t++)
	{
		const Topic *topic = committed_topic(&topics[t]);

		for (int p = 0; topic != NULL && p < topics[t].partitions.count; p++)
		{
			int32				index = topics[t].partitions.items[p].index;
			const SetPartition *owned = set_find(consumer->assigned, topic->id, index);

			if (owned == NULL)
				owned = set_find(consumer->revoking, topic->id, index);
			if (owned == NULL || owned->since > epoch)
				return false;
		}
	}
	return true;
}

static KafkaError
check_epoch(const Committer *committer, const GroupMember *member, const CommitTopic *topics,
			int count)
{
	int32 epoch = committer->generation;

	if (!member_is_classic(member) && !committer->knows_epochs && !committer->transactional)
		return KAFKA_UNSUPPORTED_VERSION;
	if (epoch == member->consumer.epoch ||
		(epoch < member->consumer.epoch &&
		 has_owned_since(&member->consumer, epoch, topics, count)))
		return KAFKA_OK;
	return member_is_classic(member) || !committer->knows_epochs ? KAFKA_ILLEGAL_GENERATION
																 : KAFKA_STALE_MEMBER_EPOCH;
}

/* The error for a member of a group that has no members. */
static KafkaError
refuse_stranger(const Committer *committer)
{
	const SavedGroup *state;

	if (find_empty_group(committer->group, &state) != KAFKA_GROUP_ID_NOT_FOUND)
		return KAFKA_UNKNOWN_MEMBER_ID;
	return committer->knows_epochs ? KAFKA_GROUP_ID_NOT_FOUND : KAFKA_ILLEGAL_GENERATION;
}

KafkaError
check_fetcher(const char *name, const char *member_id, int32 epoch)
{
	List			  *groups = member_id != NULL || epoch >= 0 ? usable_groups(name) : NIL;
	const LiveGroup	  *group;
	const GroupMember *member;

	if (groups == NIL)
		return KAFKA_OK;
	group = group_of_member(name, member_id, NULL);
	if (!list_member_ptr(groups, group))
		return ((LiveGroup *) linitial(groups))->is_consumer ? KAFKA_UNKNOWN_MEMBER_ID : KAFKA_OK;
	member = live_group_member(group, member_id, NULL);
	if (!group->is_consumer || epoch == member->consumer.epoch)
		return KAFKA_OK;
	return member_is_classic(member) ? KAFKA_ILLEGAL_GENERATION : KAFKA_STALE_MEMBER_EPOCH;
}

KafkaError
check_committer(const Committer *committer, const CommitTopic *topics, int count)
{
	const char	*member_id = committer->member_id != NULL ? committer->member_id : "";
	LiveGroup	*group;
	GroupMember *member;
	KafkaError	 error;

	if (group_name_in_database(committer->group) == NULL)
		return KAFKA_INVALID_GROUP_ID;

	/*
	 * A client that is no member, such as a tool that resets offsets, needs an empty
	 * group.  Older transactional producers do not say for which member they commit.
	 */
	if (committer->generation < 0)
	{
		List *related;

		if (!related_groups(committer->group, NULL, topic_names(topics, count), &related))
			return KAFKA_GROUP_AUTHORIZATION_FAILED;
		if (related == NIL ||
			(committer->transactional && member_id[0] == '\0' && committer->instance_id == NULL))
			return KAFKA_OK;
	}
	if (live_groups_named(committer->group) == NIL)
		return refuse_stranger(committer);
	error =
		identify_member(committer->group, member_id, committer->instance_id, NULL, &group, &member);
	if (error != KAFKA_OK)
		return error;
	if (group->is_consumer)
		return check_epoch(committer, member, topics, count);
	if (committer->generation != group->generation)
		return KAFKA_ILLEGAL_GENERATION;
	return group->state == GROUP_COMPLETING_REBALANCE && !committer->transactional
			   ? KAFKA_REBALANCE_IN_PROGRESS
			   : KAFKA_OK;
}
