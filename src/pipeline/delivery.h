/*
 * delivery.h
 *	  Moving the scheduled records that are due into their topics.
 */
#ifndef TOPICS_DELIVERY_H
#define TOPICS_DELIVERY_H

#include "datatype/timestamp.h"

/*
 * For one topic, or for all if the id is 0.  It runs its own transactions, reports their
 * errors as warnings, and returns when to call it again: DT_NOEND if nothing waits.
 *
 * A background process calls it outside a transaction.  It then waits for no topic, and
 * delivers one batch of each.  A procedure calls it in a non-atomic SPI connection.  It then
 * delivers all that is due, waits for a delivery that is under way, and can be canceled.
 */
extern TimestampTz deliver_due_records(int32 only_topic_id, bool in_procedure);

#endif
