/*
 * forget_erased.h
 *	  Freeing the lanes that wait to retry a record that has been erased.
 */
#ifndef TOPICS_FORGET_ERASED_H
#define TOPICS_FORGET_ERASED_H

#include "meta/topic.h"

/* Call it in the transaction that has erased the records. */
extern void groups_forget_erased(const Topic *topic);

/*
 * Call it before keeping the reason for a failure, which may quote the record.  If it returns
 * true, an erasure has either committed or will clear the reason.  Otherwise keep this one.
 */
extern bool erasure_try_keep_out(const Topic *topic);
#define REASON_WITHHELD "the reason is not kept, as an erasure was in progress"

#endif
