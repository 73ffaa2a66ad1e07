/*
 * live_group.h
 *	  The groups that have Kafka members.
 *
 * This state lives in the listener alone.  After a restart the members are told
 * that they are unknown, and join again.
 */
#ifndef TOPICS_KAFKA_LIVE_GROUP_H
#define TOPICS_KAFKA_LIVE_GROUP_H

#include "kafka/coordinator/member.h"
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
	const char *name; /* other groups may have it too: see group_choice.h */
	GroupPhase	state;
	int32		generation;
	Client		founder; /* its first member's login, which the leases are taken as */
	char	   *protocol_type;
	char	   *protocol;
	List	   *members;		/* the first is the leader */
	Millis		phase_deadline; /* of the two rebalancing states */

	/*
	 * The topics in the last member list sent to the group worker, sorted, and
	 * when the next is due.
	 */
	List  *published_topics;
	Millis publish_at;
	bool   has_changed; /* since that list */
} LiveGroup;

/* These list the groups with members.  Those of one name are next to each other. */
extern List *live_groups_named(const char *name);
extern List *live_groups(void);

/*
 * Also lists those that have become empty, and have yet to give up their leases.
 * They come before their namesakes, which may be about to take those leases.
 */
extern List *live_groups_with_empty(void);

/* Makes the group for its first member's JoinGroup, or takes over its role's empty one. */
extern LiveGroup *live_group_create(const Request *request);
extern void		  live_group_forget(LiveGroup *group);

/* Goes by the instance id if one is given, and otherwise by the member id.  The group may be NULL. */
extern GroupMember *live_group_member(const LiveGroup *group, const char *member_id,
									  const char *instance_id);

/* The sorted names of the topics that the members subscribe to. */
extern List *live_group_topics(const LiveGroup *group);

extern const char *group_state_name(GroupPhase state);

#endif
