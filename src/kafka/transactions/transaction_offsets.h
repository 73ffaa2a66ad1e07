/*
 * transaction_offsets.h
 *	  TxnOffsetCommit, and giving groups their offsets at the commit.
 */
#ifndef TOPICS_KAFKA_TRANSACTION_OFFSETS_H
#define TOPICS_KAFKA_TRANSACTION_OFFSETS_H

#include "kafka/process/request.h"
#include "write/transactional_id.h"

/* In the listener, before the worker and again after it. */
extern Outcome check_transaction_offsets(Request *request);

extern Outcome handle_transaction_offsets(Request *request);
extern Outcome refuse_transaction_offsets(Request *request, bool timed_out, const char *message);

/* Stores all of the transaction's offsets, or returns false, having stored none, if a lock is busy. */
extern bool apply_pending_offsets(const TransactionalId *id);

#endif
