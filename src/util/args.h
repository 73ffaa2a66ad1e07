/*
 * args.h
 *	  Checks on the arguments of SQL functions.
 *
 * Our functions are not STRICT: a null topic must fail, not do nothing.
 */
#ifndef TOPICS_ARGS_H
#define TOPICS_ARGS_H

#include "datatype/timestamp.h"
#include "fmgr.h"

#define MAX_NAME_BYTES 255 /* of a group, member or producer */
#define MAX_WAIT	   (5 * USECS_PER_MINUTE)

/* These raise 22023, naming the argument, if it is null. */
extern Datum required_arg(FunctionCallInfo fcinfo, int n, const char *name);
extern char *required_string(FunctionCallInfo fcinfo, int n, const char *name);

/* A group's, member's or producer's name. */
extern char *name_arg(FunctionCallInfo fcinfo, int n, const char *name);
extern int	 max_records_arg(FunctionCallInfo fcinfo, int n);

/* When a wait of the given interval ends, or 0 for no wait. */
extern TimestampTz deadline_arg(FunctionCallInfo fcinfo, int n, const char *name);

/*
 * Runs a parser, such as a type's input function, in a subtransaction.  Returns false if
 * it rejects the input, so that the caller can raise a clearer error.
 */
typedef Datum (*Parser)(const void *input);

extern bool parse_or_fail(Parser parser, const void *input, Datum *result);

/* Saturates, and counts a month as 30 days. */
extern int64 interval_to_usecs(const Interval *interval);

/* Raises the standard errors on a standby and in a read-only transaction. */
extern void prevent_if_read_only(const char *command);

/* For a procedure that commits as it goes. */
extern void prevent_if_atomic(FunctionCallInfo fcinfo, const char *command);

#endif
