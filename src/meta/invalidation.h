/*
 * invalidation.h
 *	  Knowing when something cached from the catalogs may be stale.
 */
#ifndef TOPICS_INVALIDATION_H
#define TOPICS_INVALIDATION_H

/* It rises when any relation, role or schema changes, and is never 0. */
extern uint64 catalog_changes;

extern void invalidation_init(void);

#endif
