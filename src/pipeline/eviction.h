/*
 * eviction.h
 *	  Taking a runner away from a handler that does not return.
 */
#ifndef TOPICS_EVICTION_H
#define TOPICS_EVICTION_H

#include "pipeline/runner_pool.h"

#define NO_RUNNER (-1)

/* Returns the slot of a runner that the dispatcher must now end, or NO_RUNNER. */
extern int eviction_check(RunnerPool *pool, TimestampTz now);

/* Whether a subscription is waiting for eviction_check to let it go on. */
extern bool eviction_has_set_aside(const RunnerPool *pool);

#endif
