/*
 * polite_lock.h
 *	  Locking a relation without stalling its other users.
 */
#ifndef TOPICS_POLITE_LOCK_H
#define TOPICS_POLITE_LOCK_H

#include "storage/lockdefs.h"

#define ENDLESS_PATIENCE (-1)

/*
 * Tries for the lock for about so many milliseconds, and returns whether it got
 * it.  Only a caller with ENDLESS_PATIENCE ever joins the lock's queue, and
 * then for a moment at a time.
 */
extern bool lock_politely(Oid relid, LOCKMODE mode, int patience_ms);

/* Whether we hold a relation of this database in that very mode. */
extern bool holds_relation_lock(Oid relid, LOCKMODE mode);

#endif
