/*
 * describe_transactions.h
 *	  ListTransactions, DescribeTransactions and DescribeProducers.
 */
#ifndef TOPICS_KAFKA_DESCRIBE_TRANSACTIONS_H
#define TOPICS_KAFKA_DESCRIBE_TRANSACTIONS_H

#include "kafka/process/request.h"

/* In an admin worker, as their cost grows with the number of ids and producers. */
extern Outcome handle_list_transactions(Request *request);
extern Outcome handle_describe_transactions(Request *request);
extern Outcome handle_describe_producers(Request *request);

#endif
