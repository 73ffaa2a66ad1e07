/*
 * forget_erased.h
 *	  Freeing the lanes that wait to retry a record that has been erased.
 */
#ifndef TOPICS_FORGET_ERASED_H
#define TOPICS_FORGET_ERASED_H

#include "meta/topic.h"

/* Call it in the transaction that has erased the records. */
extern void groups_forget_erased(const Topic *topic);

#endif
