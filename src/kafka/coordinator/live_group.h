/*
 * live_group.h
 *	  The groups that have Kafka members.
 *
 * This state lives in the listener, which has it saved for after a restart.
 */
#ifndef TOPICS_KAFKA_LIVE_GROUP_H
#define TOPICS_KAFKA_LIVE_GROUP_H

#include "kafka/coordinator/member.h"
#include "util/args.h"

/* A name in UTF-8 can be longer than in the database's encoding. */
#define GROUP_KEY_BYTES (4 * MAX_NAME_BYTES + 1)

/* Each topic may cost a look-up at every request of a member. */
#define MAX_GROUP_TOPICS  30000
#define MAX_GROUP_MEMBERS 10000

/* The epoch of a consumer-protocol group before its first member, as in Kafka. */
#define FIRST_GROUP_EPOCH 1

/* These are saved as numbers.  A consumer-protocol group with members is always stable. */
typedef enum GroupPhase
{
	GROUP_EMPTY,
	GROUP_PREPARING_REBALANCE,	/* joins are held until all have joined */
	GROUP_COMPLETING_REBALANCE, /* syncs are held until the leader's */
	GROUP_STABLE
} GroupPhase;

/* See group_saving.c. */
typedef struct GroupSaving
{
	uint64 changes; /* these three count the group's changes */
	uint64 sent;
	uint64 saved;
	bool   has_rows;	/* the members' rows are as last sent */
	int32  last_number; /* of its members */
	List  *departed;	/* the numbers of those that have left since then */
} GroupSaving;

typedef struct LiveGroup
{
	const char *name; /* other groups may have it too: see group_choice.h */
	GroupPhase	state;
	bool		is_consumer;  /* it uses the consumer protocol, and not the classic one */
	int32		generation;	  /* or the group's epoch */
	int32		target_epoch; /* that the members' targets were computed for */
	Client		founder;	  /* its first member's login, which the leases are taken as */
	char	   *protocol_type;
	char	   *protocol;
	List	   *members;		/* the first is the leader */
	Millis		phase_deadline; /* of the two rebalancing states */
	Millis		gather_until;	/* a new group waits so long for more members, or 0 */
	GroupSaving saving;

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

/* Makes the group for its first member, or takes over its role's empty one. */
extern LiveGroup *live_group_create(const char *name, Client founder, const char *protocol_type);
extern void		  live_group_forget(LiveGroup *group);

/* Goes by the instance id if one is given, and otherwise by the member id.  The group may be NULL. */
extern GroupMember *live_group_member(const LiveGroup *group, const char *member_id,
									  const char *instance_id);

/* The sorted names of the topics that the members subscribe to. */
extern List *live_group_topics(const LiveGroup *group);

/* The group may be NULL in these two, and is then empty. */
extern bool		   live_group_is_full(const LiveGroup *group);
extern const char *live_group_state(const LiveGroup *group);

extern const char *group_type_name(bool is_consumer);

/* Whether a member of a consumer-protocol group has reached its target. */
extern bool member_is_reconciled(const LiveGroup *group, const GroupMember *member);

static inline bool
live_group_is_saved(const LiveGroup *group)
{
	return group->saving.saved == group->saving.changes;
}

#endif
