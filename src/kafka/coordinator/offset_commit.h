/*
 * offset_commit.h
 *	  OffsetCommit, OffsetFetch and OffsetDelete, on the positions that SQL groups use.
 */
#ifndef TOPICS_KAFKA_OFFSET_COMMIT_H
#define TOPICS_KAFKA_OFFSET_COMMIT_H

#include "kafka/process/request.h"

/* In the listener: checks the member and its generation, then forwards the commit. */
extern Outcome check_offset_commit(Request *request);

/* In the group worker. */
extern Outcome handle_offset_commit(Request *request);
extern Outcome refuse_offset_commit(Request *request, bool timed_out, const char *message);
extern Outcome handle_offset_delete(Request *request);

/* In the listener. */
extern Outcome handle_offset_fetch(Request *request);

#endif
