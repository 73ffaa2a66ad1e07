/*
 * offset_commit.h
 *	  OffsetCommit and OffsetDelete.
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

/* Gives every partition the error. */
extern Outcome answer_offset_commit(Request *request, KafkaError error);

#endif
