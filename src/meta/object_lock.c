/*
 * object_lock.c
 *	  Transaction-level locks on things that are not relations.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lock.h"

#include "meta/object_lock.h"

uint32
name_hash(const char *name)
{
	return hash_bytes((const unsigned char *) name, (int) strlen(name));
}

bool
object_lock(ObjectLockKind kind, uint32 id, uint32 subid, LOCKMODE mode, bool wait)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, id, subid, kind);
	return LockAcquire(&tag, mode, false, !wait) != LOCKACQUIRE_NOT_AVAIL;
}

void
object_unlock(ObjectLockKind kind, uint32 id, uint32 subid, LOCKMODE mode)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, id, subid, kind);
	LockRelease(&tag, mode, false);
}
