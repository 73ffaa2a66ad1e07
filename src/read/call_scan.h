/*
 * call_scan.h
 *	  A plan node for read, consume and poll in FROM.
 */
#ifndef TOPICS_CALL_SCAN_H
#define TOPICS_CALL_SCAN_H

#include "read/direct_rows.h"

extern void call_scan_init(void);

/* Where the function is to put its rows, or NULL if its caller is not this node. */
extern DirectRows *call_scan_rows(FunctionCallInfo fcinfo);

#endif
