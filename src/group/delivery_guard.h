/*
 * delivery_guard.h
 *	  Seeing to it that the records which consume and poll take reach the query's user.
 */
#ifndef TOPICS_DELIVERY_GUARD_H
#define TOPICS_DELIVERY_GUARD_H

#include "fmgr.h"

#include "group/handover.h"

/*
 * Call it when a function has taken that many records.  It refuses a query that
 * could leave some out.  With 0 it does only that, which suits a call before a wait.
 */
extern void guard_delivery(FunctionCallInfo fcinfo, DeliveryKind kind, int records);

extern void delivery_guard_init(void);
extern void delivery_guard_end_transaction(void);

#endif
