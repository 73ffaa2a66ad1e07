/*
 * dead_rows.h
 *	  Finding what rolled-back transactions have left in a segment.
 */
#ifndef TOPICS_DEAD_ROWS_H
#define TOPICS_DEAD_ROWS_H

#include "utils/relcache.h"

/* Whether any page has an aborted row, or bytes of one that vacuum has removed. */
extern bool has_dead_rows(Relation heap);

#endif
