/*
 * member_store.h
 *	  A group's members, and which of them owns each lane.
 *
 * All members of a group are of one kind.  Polling members join, beat and time
 * out through members.c.  External members are managed by a coordinator outside
 * this module, which publishes them here for a limited time and renews that, so
 * that they show in reports and keep other consumers out of the group.
 */
#ifndef TOPICS_MEMBER_STORE_H
#define TOPICS_MEMBER_STORE_H

#include "group/group.h"
#include "meta/versions.h"

#define NO_MEMBER 0

/* Of polling members.  Each one that joins or leaves rewrites the whole list. */
#define MAX_MEMBERS 2000

typedef struct Member
{
	int32		id; /* a name that leaves and comes back gets a new one */
	char	   *name;
	TimestampTz seen_at;		 /* cached, so its last heartbeat may be later */
	TimestampTz answered_at;	 /* likewise, of its last ack or nack */
	TimestampTz answers_read_at; /* when that was looked up */
} Member;

typedef struct MemberList
{
	VersionInfo info;
	int32		last_member_id;
	int			nmembers;
	Member	   *members; /* in order of id */
	int			nowners;
	int32	   *owners;			/* by partition * lanes + lane */
	TimestampTz external_until; /* when external members expire; 0 for polling ones */
} MemberList;

static inline int32
member_list_owner(const MemberList *member_list, int slot)
{
	return slot < member_list->nowners ? member_list->owners[slot] : NO_MEMBER;
}

/* The latest committed member list.  It is cached: change only a copy. */
extern const MemberList *member_list_read(const ConsumerGroup *group);
extern Member			*member_list_find(const MemberList *member_list, const char *name);
extern Member			*member_list_find_by_id(const MemberList *member_list, int32 id);

/*
 * Locks the member list until the transaction ends, and returns a copy with room
 * for every lane and one more member; NULL if it is busy and !wait.
 */
extern MemberList *member_list_edit(const Topic *topic, const ConsumerGroup *group, bool wait);
extern void		   member_list_abandon(const ConsumerGroup *group); /* unlocks it unchanged */
extern MemberList *member_list_copy(const Topic *topic, const ConsumerGroup *group,
									const MemberList *member_list);
extern void		   member_list_clear(MemberList *member_list);
extern void		   member_list_remove(MemberList *member_list, int32 member_id);
extern void		   member_list_write(const ConsumerGroup *group, MemberList *member_list);

extern TimestampTz heartbeat_read(const ConsumerGroup *group, int32 member_id);
extern void		   heartbeat_write(const ConsumerGroup *group, int32 member_id);
extern void		   heartbeats_delete(const ConsumerGroup *group, int32 member_id);

/* A poll writes a heartbeat only if the last one is older than this. */
static inline int64
heartbeat_interval(const ConsumerGroup *group)
{
	return group->config.session_timeout / 10;
}

/* When a polling member last wrote a heartbeat, an ack or a nack. */
extern TimestampTz member_last_seen(const ConsumerGroup *group, const MemberList *member_list,
									const Member *member);

/*
 * When the member times out.  An answer after "now" may come from the cache and
 * be too early; any other has been checked against what is stored.
 */
extern TimestampTz member_deadline(const ConsumerGroup *group, const MemberList *member_list,
								   Member *member, TimestampTz now);

/* Raises 55006 if the group has external members that have not expired. */
extern void member_list_refuse_external(const Topic *topic, const ConsumerGroup *group,
										const MemberList *member_list);

/* Whether the group has members of that kind that have not timed out. */
extern bool member_list_has_polling(const ConsumerGroup *group);
extern bool member_list_has_external(const MemberList *member_list);

/*
 * Publishes external members, which keeps other consumers out until the given
 * time.  "owners" has an index into "names", or -1, for each of "npartitions".
 * Returns false if the member list is busy or has live polling members.
 */
extern bool member_list_set_external(const Topic *topic, const ConsumerGroup *group, int nmembers,
									 char **names, int npartitions, const int *owners,
									 TimestampTz until);

#endif
