/*
 * coordinator.h
 *	  The members of Kafka's classic groups, and their rebalances.
 *
 * This state lives in the listener alone, and only while a group has members.
 * After a restart they are told that they are unknown, and join again.
 */
#ifndef TOPICS_KAFKA_COORDINATOR_H
#define TOPICS_KAFKA_COORDINATOR_H

#include "kafka/member.h"
#include "util/args.h"

/* A name in UTF-8 can be longer than in the database's encoding. */
#define GROUP_KEY_BYTES (4 * MAX_NAME_BYTES + 1)

typedef enum GroupPhase
{
	GROUP_EMPTY,
	GROUP_PREPARING_REBALANCE,	/* joins are held until all have joined */
	GROUP_COMPLETING_REBALANCE, /* syncs are held until the leader's */
	GROUP_STABLE
} GroupPhase;

typedef struct LiveGroup
{
	char	   name[GROUP_KEY_BYTES];
	GroupPhase state;
	int32	   generation;
	Client	   founder;
	char	  *protocol_type;
	char	  *protocol;
	List	  *members;		   /* the first is the leader */
	Millis	   phase_deadline; /* of the two rebalancing states */

	/* What SQL has been told. */
	List  *published_topics;
	Millis publish_at;
} LiveGroup;

/* NULL unless it has members. */
extern LiveGroup *coordinator_find(const char *name);
extern List		 *coordinator_list(void);

extern const char *group_state_name(GroupPhase state);

/*
 * Finds a member by its instance id if given, else by its own, and checks the
 * rest that is not NULL.  Success counts as a heartbeat.
 */
extern KafkaError coordinator_identify(LiveGroup *group, const char *member_id,
									   const char *instance_id, const int32 *generation,
									   GroupMember **member);

/*
 * These return an error, or KAFKA_OK having held the request, perhaps only for
 * an instant.  "new_id" is NULL for a client that claims to be a member already.
 */
extern KafkaError coordinator_join(Request *request, const char *new_id);
extern KafkaError coordinator_sync(Request *request, LiveGroup *group, GroupMember *member);

extern void coordinator_remove(LiveGroup *group, GroupMember *member);

/* Removes silent members, and ends rebalances that have run out of time. */
extern void coordinator_expire(void);

/* Tells SQL of changes, renews its leases, and returns when to call these two again. */
extern Millis coordinator_publish(void);
extern bool	  coordinator_has_unpublished(void);

/* In membership.c: whether the current user may join, see or change the group. */
extern bool may_use_group(const LiveGroup *group);

/* In membership.c: coordinator_identify, after finding the group and checking that. */
extern KafkaError identify_member(const char *name, const char *member_id, const char *instance_id,
								  const int32 *generation, LiveGroup **group, GroupMember **member);

#endif
