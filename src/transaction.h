/*
 * transaction.h
 *	  The one place that hears of the end of transactions and savepoints.
 */
#ifndef TOPICS_TRANSACTION_H
#define TOPICS_TRANSACTION_H

extern void transaction_init(void);

#endif
