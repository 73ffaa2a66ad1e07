/*
 * membership.h
 *	  JoinGroup, SyncGroup, Heartbeat and LeaveGroup.
 */
#ifndef TOPICS_KAFKA_MEMBERSHIP_H
#define TOPICS_KAFKA_MEMBERSHIP_H

#include "kafka/coordinator/live_group.h"

extern Outcome handle_join_group(Request *request);
extern Outcome handle_sync_group(Request *request);
extern Outcome handle_heartbeat(Request *request);
extern Outcome handle_leave_group(Request *request);

/* Whether the first of the groups, if there is one, would have too many topics with these. */
extern bool subscribes_to_too_many(List *groups, List *added);

/* Finds the group, checks that the current user may use it, and calls coordinator_identify. */
extern KafkaError identify_member(const char *name, const char *member_id, const char *instance_id,
								  const int32 *generation, LiveGroup **group, GroupMember **member);

#endif
