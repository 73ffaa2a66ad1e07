/*
 * rebalance.h
 *	  Sessions and leaving in all groups, and joining and rebalancing in classic ones.
 */
#ifndef TOPICS_KAFKA_REBALANCE_H
#define TOPICS_KAFKA_REBALANCE_H

#include "kafka/coordinator/live_group.h"

/*
 * Finds a member by its instance id if one is given, and otherwise by its
 * member id.  Then checks the member id and the generation, unless they are
 * NULL.  Success counts as a heartbeat.
 */
extern KafkaError coordinator_identify(LiveGroup *group, const char *member_id,
									   const char *instance_id, const int32 *generation,
									   GroupMember **member);

typedef struct Enrolment
{
	LiveGroup	*group; /* NULL to found one */
	GroupMember *member;
	const char	*former_id; /* of a static member that has restarted */
	bool		 unchanged; /* it asks for what it had */
} Enrolment;

/* Checks a JoinGroup, and adds or updates its member.  The caller gives the group. */
extern KafkaError coordinator_enrol(Request *request, const char *new_id, Enrolment *enrolment);

/* Whether the client may have this much more kept.  One role must not use up what the others need. */
extern bool coordinator_has_room(const Request *request, Size wanted);

extern void coordinator_note_alive(GroupMember *member);

/* Gives the member its rebalance timeout for its next step, or lets it off. */
extern void coordinator_set_deadline(GroupMember *member, bool is_awaited);

/* Gives a restored group's sessions and rebalance their full time. */
extern void coordinator_restart_clocks(LiveGroup *group);

extern void coordinator_fail_held(LiveGroup *group, GroupMember *member, KafkaError error);

/* Makes a consumer-protocol group classic, and starts a rebalance, if its members allow that. */
extern bool coordinator_downgrade(LiveGroup *group);

/*
 * These return an error, or else hold the request and return KAFKA_OK.  They
 * may have answered it already.  "new_id" is NULL for a client that says it is
 * a member already.  A join with no group founds one.
 */
extern KafkaError coordinator_join(Request *request, LiveGroup *group, const char *new_id);
extern KafkaError coordinator_sync(Request *request, LiveGroup *group, GroupMember *member);

extern void coordinator_remove(LiveGroup *group, GroupMember *member);

/* Removes every member.  They then ask to join again. */
extern void coordinator_dissolve(LiveGroup *group);

/* Removes silent members, and ends rebalances that have run out of time. */
extern void	  coordinator_expire(void);
extern Millis coordinator_next_expiry(void);

#endif
