/*
 * handover.h
 *	  Records that a query has taken from a group, and still owes to its user.
 */
#ifndef TOPICS_HANDOVER_H
#define TOPICS_HANDOVER_H

#include "utils/portal.h"

#include "group/row_fate.h"

typedef enum DeliveryKind
{
	DELIVERY_CONSUME,
	DELIVERY_POLL
} DeliveryKind;

typedef struct Delivery
{
	DeliveryKind kind;
	int64		 records;
	RowFate		 fate;
} Delivery;

typedef struct Handover
{
	Delivery owed;
	Portal	 portal; /* or NULL */

	/* The guard keeps these up as the query runs. */
	int64			 returned;		 /* rows */
	bool			 ended;			 /* the query has said that it has no more */
	bool			 prefetched;	 /* a loop has rows that it may not get to */
	bool			 first_row_only; /* the caller will ignore any others */
	SubTransactionId taken_in;		 /* where the group first moved */
	SubTransactionId used_in;		 /* where it last moved, or rows last went out */

	bool		undone; /* a rollback has moved the group back */
	const char *loss;	/* why the transaction must not commit, or NULL */

	MemoryContext holder; /* private; NULL once the rows are gone */
} Handover;

/* "holder" is the memory of the query or portal that has the rows.  NULL if it owes nothing. */
extern Handover *handover_find(MemoryContext holder);

/* Adds to what it owes.  The account is closed when that memory goes. */
extern Handover *handover_add(MemoryContext holder, Portal portal, const Delivery *delivery);

extern bool handover_is_complete(const Handover *handover);

/* Raises 0A000.  "cause" is a sentence for the detail. */
extern void refuse_delivery(DeliveryKind kind, const char *cause) __attribute__((noreturn));

extern void handovers_pre_commit(void);
extern void handovers_end_transaction(void);
extern void handovers_end_subtransaction(bool commit, SubTransactionId parent);

#endif
