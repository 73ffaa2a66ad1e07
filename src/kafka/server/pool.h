/*
 * pool.h
 *	  The listener's side of its workers, which it starts as they are needed.
 */
#ifndef TOPICS_KAFKA_POOL_H
#define TOPICS_KAFKA_POOL_H

#include "kafka/process/job.h"
#include "kafka/server/connection.h"

/* How soon to ask again for a worker, if none has made progress meanwhile. */
#define WORKER_RETRY_MS 200

typedef struct Worker Worker;

extern void pools_init(void);

/* Returns a worker that can take a job now, starting one if need be, or NULL. */
extern Worker *pool_choose(Pool pool);

/* Returns false, having sent nothing, if the worker cannot take this job yet. */
extern bool pool_send(Worker *worker, const JobHeader *job, Bytes content);

/* The same for a connection's first frame, which it then no longer has. */
extern bool pool_send_frame(Worker *worker, const JobHeader *job, Connection *connection);

/* Sends more of the jobs that did not go at once, and returns whether it could. */
extern bool pools_send_parts(void);

/* Delivers replies, and returns whether some worker may have gained room. */
extern bool pools_collect(void);

/* Wakes the workers that have been sent small jobs, which pool_send does not do. */
extern void pools_wake(void);

/* Stops spare workers, and returns when to call again. */
extern Millis pools_retire_idle(void);

/* Whether a worker has a member list that it has not yet stored. */
extern bool pools_have_member_lists(void);

/* Whether a worker has changes of groups.  If not, *failed says if any were lost since the last call. */
extern bool pools_are_saving_groups(bool *failed);

#endif
