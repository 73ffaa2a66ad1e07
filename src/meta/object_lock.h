/*
 * object_lock.h
 *	  Transaction-level locks on things that are not relations.
 */
#ifndef TOPICS_OBJECT_LOCK_H
#define TOPICS_OBJECT_LOCK_H

#include "storage/lockdefs.h"

/* They show in pg_locks as advisory locks, with these values in objsubid. */
typedef enum ObjectLockKind
{
	LOCK_TOPIC_NAME = 0x7400,
	LOCK_PRODUCER,
	LOCK_GROUP,
	LOCK_NEW_GROUP,
	LOCK_LANE,
	LOCK_MEMBER_LIST,
	LOCK_MEMBER,
	LOCK_MAINTENANCE,
	LOCK_DEFINITION,
	LOCK_ERASURE,
	LOCK_REDRIVE,
	LOCK_DELIVERY,
	LOCK_SCHEDULED_ID,
	LOCK_SUBSCRIPTION,
	LOCK_RESTORE,
	LOCK_PLACEMENT
} ObjectLockKind;

/* Stands for a name in a lock.  Two names that collide only wait for each other. */
extern uint32 name_hash(const char *name);

extern bool object_lock(ObjectLockKind kind, uint32 id, uint32 subid, LOCKMODE mode, bool wait);
extern void object_unlock(ObjectLockKind kind, uint32 id, uint32 subid, LOCKMODE mode);

#endif
