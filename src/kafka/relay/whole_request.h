/*
 * whole_request.h
 *	  Running a handler that works in steps to its end, where waiting is allowed.
 */
#ifndef TOPICS_KAFKA_WHOLE_REQUEST_H
#define TOPICS_KAFKA_WHOLE_REQUEST_H

#include "kafka/process/request.h"

/*
 * Runs it as the client, in one transaction or subtransaction, and again if a lock
 * is busy.  Returns OUTCOME_CLOSE if it fails or has waited too long.
 */
extern Outcome handle_whole(Request *request, Outcome (*handler)(Request *), bool writes);

#endif
