/*
 * members.h
 *	  Joining, leaving, timing out and handing over lanes.
 */
#ifndef TOPICS_MEMBERS_H
#define TOPICS_MEMBERS_H

#include "group/member_store.h"

typedef struct Membership
{
	int32			  member_id;
	const MemberList *member_list;
	TimestampTz		  next_due;	  /* when we must beat, or another member times out */
	bool			  retry_soon; /* a hand-over is due, but the member list was busy */
	bool			  changed_member_list;
} Membership;

/*
 * What each poll does first: joins the group, writes a heartbeat if one is due,
 * removes members that have timed out, and hands over the lanes that this member
 * has above its share.  Takes the member's lock.
 */
extern Membership member_check_in(const Topic *topic, const ConsumerGroup *group, const char *name);

/* For a poll that has written nothing and is about to sleep. */
extern void member_unlock(const ConsumerGroup *group, const char *name);

#endif
