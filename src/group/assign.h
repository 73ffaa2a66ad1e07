/*
 * assign.h
 *	  Spreading lanes evenly over members, moving as few as possible.
 */
#ifndef TOPICS_ASSIGN_H
#define TOPICS_ASSIGN_H

#include "group/member_store.h"

typedef struct Assignment
{
	bool changed;
	bool balanced; /* no member has more than its share */
} Assignment;

/*
 * Takes from the member "yielding" what it has above its share, and hands out
 * the lanes that have no owner.  Other members keep all that they have, as they
 * may be working on records of those lanes.
 */
extern Assignment assign_lanes(MemberList *member_list, const Topic *topic, int lanes,
							   int32 yielding);

#endif
