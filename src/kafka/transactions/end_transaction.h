/*
 * end_transaction.h
 *	  EndTxn, and ending transactions whose time is up.
 */
#ifndef TOPICS_KAFKA_END_TRANSACTION_H
#define TOPICS_KAFKA_END_TRANSACTION_H

#include "kafka/process/request.h"

extern Outcome handle_end_transaction(Request *request);
extern Outcome refuse_end_transaction(Request *request, bool timed_out, const char *message);

/* For one worker's loop.  It makes its own transactions, and returns when to call again. */
extern Millis time_out_transactions(void);

#endif
