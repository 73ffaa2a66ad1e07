/*
 * commit_check.c
 *	  Whether a client may commit or fetch a group's offsets now.
 */
#include "postgres.h"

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
			names = lappend(names, topic != NULL ? topic->name : unconstify(char *, topics[i].name));
	}
	return sort_distinct(names);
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
	error = identify_member(committer->group, member_id, committer->instance_id,
							&committer->generation, &group, &member);
	if (error == KAFKA_OK && group->state == GROUP_COMPLETING_REBALANCE && !committer->transactional)
		return KAFKA_REBALANCE_IN_PROGRESS;
	return error;
}
