/*
 * staffing.h
 *	  The dispatcher's care of its runners: starting them, and clearing up after them.
 */
#ifndef TOPICS_STAFFING_H
#define TOPICS_STAFFING_H

#include "pipeline/runner_pool.h"

/* Notes the failures of the runners that an earlier dispatcher had. */
extern void staffing_recover(void);

/* Starts or wakes a runner if one is needed.  Returns when to call it again; NEVER with no runner. */
extern TimestampTz staffing_check(RunnerPool *pool, dsm_handle handle);

/* Ends them all, without waiting. */
extern void staffing_dismiss(RunnerPool *pool);

#endif
