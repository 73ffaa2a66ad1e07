/*
 * roster.h
 *	  A group's members, and which of them owns each lane.
 */
#ifndef TOPICS_ROSTER_H
#define TOPICS_ROSTER_H

#include "catalog/versions.h"
#include "group/group.h"

#define NO_MEMBER	0
#define MAX_MEMBERS 10000

typedef struct Member
{
	int32		id; /* a name that leaves and comes back gets a new one */
	char	   *name;
	TimestampTz seen_at; /* in the cache: no later than its last heartbeat */
} Member;

typedef struct Roster
{
	VersionInfo info;
	int32		last_member_id;
	int			nmembers;
	Member	   *members; /* in order of id */
	int			nowners;
	int32	   *owners;		 /* by partition * lanes + lane */
	TimestampTz kafka_until; /* not 0 if the members are Kafka clients */
} Roster;

static inline int32
roster_owner(const Roster *roster, int slot)
{
	return slot < roster->nowners ? roster->owners[slot] : NO_MEMBER;
}

/* The latest committed roster.  It is cached: change only a copy. */
extern const Roster *roster_read(const ConsumerGroup *group);
extern Member		*roster_find(const Roster *roster, const char *name);
extern Member		*roster_find_by_id(const Roster *roster, int32 id);

/*
 * Locks the roster until the transaction ends, and returns a copy with room
 * for every lane and one more member; NULL if it is busy and !wait.
 */
extern Roster *roster_edit(const Topic *topic, const ConsumerGroup *group, bool wait);
extern void	   roster_abandon(const ConsumerGroup *group); /* unlocks it unchanged */
extern Roster *roster_copy(const Topic *topic, const ConsumerGroup *group, const Roster *roster);
extern void	   roster_clear(Roster *roster);
extern void	   roster_remove(Roster *roster, int32 member_id);
extern void	   roster_write(const ConsumerGroup *group, Roster *roster);

extern TimestampTz heartbeat_read(const ConsumerGroup *group, int32 member_id);
extern void		   heartbeat_write(const ConsumerGroup *group, int32 member_id);
extern void		   heartbeats_delete(const ConsumerGroup *group, int32 member_id);

/* A poll writes a heartbeat only if the last one is older than this. */
static inline int64
heartbeat_interval(const ConsumerGroup *group)
{
	return group->config.session_timeout / 10;
}

/* When the member times out.  The answer may be too early, but not if it has passed. */
extern TimestampTz member_deadline(const ConsumerGroup *group, const Roster *roster, Member *member,
								   TimestampTz now);

/* Raises 55006 if Kafka clients are using the group. */
extern void roster_check_no_kafka(const Topic *topic, const ConsumerGroup *group,
								  const Roster *roster);

/* Whether the group has members of that kind that have not timed out. */
extern bool roster_has_sql_members(const ConsumerGroup *group);
extern bool roster_has_kafka_members(const Roster *roster);

/*
 * Publishes a Kafka group's members, which keeps SQL consumers out until the
 * given time.  "owners" has an index into "names", or -1, for each of
 * "npartitions".  Returns false if the roster is busy or has SQL members.
 */
extern bool roster_set_kafka_members(const Topic *topic, const ConsumerGroup *group, int nmembers,
									 char **names, int npartitions, const int *owners,
									 TimestampTz until);

#endif
