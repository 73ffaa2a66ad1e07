/*
 * seek_target.h
 *	  Reading where a group is to start: 'earliest', 'latest' or a time.
 */
#ifndef TOPICS_SEEK_TARGET_H
#define TOPICS_SEEK_TARGET_H

#include "datatype/timestamp.h"
#include "fmgr.h"

#define SEEK_EARLIEST DT_NOBEGIN
#define SEEK_LATEST	  DT_NOEND

/* From an argument of type text.  Raises 22023 for anything else, such as an offset. */
extern TimestampTz seek_target_arg(FunctionCallInfo fcinfo, int n, const char *name);

#endif
