/*
 * saved_group.h
 *	  The catalog's copy of the live groups, which also remembers the empty ones.
 */
#ifndef TOPICS_KAFKA_SAVED_GROUP_H
#define TOPICS_KAFKA_SAVED_GROUP_H

#include "nodes/pg_list.h"

#include "kafka/process/request.h"

/* The wire version of SavedGroup and SavedMember.  Rows of any other are ignored. */
#define SAVED_FORMAT 1

typedef struct GroupRow
{
	char	  *name; /* in the database's encoding */
	Oid		   founder;
	bool	   is_empty;
	SavedGroup state;
} GroupRow;

/* Whether this database has the tables, at the library's version. */
extern bool saved_groups_exist(void);

/* The rows of this name, or of any for NULL, in order of name. */
extern List *saved_groups(const char *name);

/* Those of them whose founders' privileges the current user has. */
extern List *own_saved_groups(const char *name);

/* A list of SavedMember, in the order in which they came. */
extern List *saved_members(const GroupRow *row);

/* In the group worker: applies a GroupChanges. */
extern Outcome save_group_changes(Request *request, Bytes encoded);

extern void saved_group_delete(const GroupRow *row);

/* Forgets the groups that have been empty for a while and have no offsets.  Makes its own transaction. */
extern void expire_saved_groups(void);

#endif
