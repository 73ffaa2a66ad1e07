/*
 * add_to_transaction.h
 *	  AddPartitionsToTxn and AddOffsetsToTxn.
 */
#ifndef TOPICS_KAFKA_ADD_TO_TRANSACTION_H
#define TOPICS_KAFKA_ADD_TO_TRANSACTION_H

#include "kafka/process/request.h"

extern Outcome handle_add_partitions(Request *request);
extern Outcome refuse_add_partitions(Request *request, bool timed_out, const char *message);
extern Outcome handle_add_offsets(Request *request);
extern Outcome refuse_add_offsets(Request *request, bool timed_out, const char *message);

#endif
