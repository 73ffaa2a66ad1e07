/*
 * turn_transaction.h
 *	  What a turn's transaction has in common with the one that notes its failure.
 */
#ifndef TOPICS_TURN_TRANSACTION_H
#define TOPICS_TURN_TRANSACTION_H

#include "pipeline/turn.h"
#include "util/transact.h"

/* Runs a transaction in the way that suits the process, with a snapshot. */
extern ErrorData *turn_transact(Turn *turn, TransactionBody body, void *argument);

/* Locks the group and its topic.  Returns NULL, with the turn blocked or gone, if it cannot. */
extern ConsumerGroup *turn_open_group(Turn *turn, Topic **topic);

/* Starts on the lanes that no member owns. */
extern void turn_begin_scan(LaneScan *scan, const Topic *topic, ConsumerGroup *group);

#endif
