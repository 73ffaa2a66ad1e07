/*
 * args.c
 *	  Checks on the arguments of SQL functions.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "nodes/parsenodes.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "util/args.h"
#include "util/transact.h"

Datum
required_arg(FunctionCallInfo fcinfo, int n, const char *name)
{
	if (PG_ARGISNULL(n))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("argument \"%s\" must not be null", name),
						errhint("Pass a value, or leave the argument out if it has a default.")));
	return PG_GETARG_DATUM(n);
}

char *
required_string(FunctionCallInfo fcinfo, int n, const char *name)
{
	return TextDatumGetCString(required_arg(fcinfo, n, name));
}

char *
name_arg(FunctionCallInfo fcinfo, int n, const char *name)
{
	char  *value = required_string(fcinfo, n, name);
	size_t length = strlen(value);

	if (length == 0 || length > MAX_NAME_BYTES)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("argument \"%s\" is %s", name, length == 0 ? "empty" : "too long"),
						errhint("Use a name of 1 to %d bytes.", MAX_NAME_BYTES)));
	return value;
}

int
max_records_arg(FunctionCallInfo fcinfo, int n)
{
	int count = DatumGetInt32(required_arg(fcinfo, n, "max_records"));

	if (count < 1)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("max_records must be at least 1, not %d", count),
						errhint("Leave it out to get up to 500 records.")));
	return count;
}

typedef struct ParseCall
{
	Parser		parser;
	const void *input;
	Datum		result;
} ParseCall;

static bool
call_parser(void *argument)
{
	ParseCall *call = argument;

	call->result = call->parser(call->input);
	return true;
}

bool
parse_or_fail(Parser parser, const void *input, Datum *result)
{
	ParseCall  call = {parser, input};
	ErrorData *error = NULL;
	int		   category;

	/* A parallel query cannot start a subtransaction, so there the parser's own error stands. */
	if (IsInParallelMode())
		call_parser(&call);
	else
		error = try_subtransaction(call_parser, &call);
	*result = call.result;
	if (error == NULL)
		return true;

	category = ERRCODE_TO_CATEGORY(error->sqlerrcode);
	if (category != ERRCODE_DATA_EXCEPTION && category != ERRCODE_PROGRAM_LIMIT_EXCEEDED &&
		category != ERRCODE_FEATURE_NOT_SUPPORTED)
		ReThrowError(error);
	FreeErrorData(error);
	return false;
}

int64
interval_to_usecs(const Interval *interval)
{
	double days = (double) interval->month * DAYS_PER_MONTH + interval->day;
	double total = days * USECS_PER_DAY + (double) interval->time;

	/* Far enough from the ends of int64 that adding a timestamp is safe. */
	if (total >= (double) PG_INT64_MAX / 4)
		return PG_INT64_MAX / 4;
	if (total <= (double) PG_INT64_MIN / 4)
		return PG_INT64_MIN / 4;
	return (int64) total;
}

TimestampTz
deadline_arg(FunctionCallInfo fcinfo, int n, const char *name)
{
	Datum interval = required_arg(fcinfo, n, name);
	int64 usecs = interval_to_usecs(DatumGetIntervalP(interval));

	if (usecs < 0 || usecs > MAX_WAIT)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("%s must be from 0 to 5 minutes, not %s", name,
							   DatumGetCString(DirectFunctionCall1(interval_out, interval))),
						errhint("A bare number means seconds. Give a unit, as in '500 ms'.")));
	return usecs == 0 ? 0 : GetCurrentTimestamp() + usecs;
}

void
prevent_if_read_only(const char *command)
{
	if (XactReadOnly)
		ereport(ERROR,
				(errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
				 errmsg("cannot execute %s in a read-only transaction", command),
				 RecoveryInProgress() ? errhint("This server is a standby. Connect to the primary.")
									  : errhint("Start the transaction with BEGIN READ WRITE.")));
	if (IsInParallelMode())
		ereport(ERROR, (errcode(ERRCODE_INVALID_TRANSACTION_STATE),
						errmsg("cannot execute %s during a parallel operation", command),
						errhint("Mark the calling function PARALLEL UNSAFE.")));
}

void
prevent_if_atomic(FunctionCallInfo fcinfo, const char *command)
{
	if (fcinfo->context == NULL || !IsA(fcinfo->context, CallContext) ||
		castNode(CallContext, fcinfo->context)->atomic)
		ereport(ERROR, (errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
						errmsg("%s cannot run inside a transaction block or a function", command),
						errhint("It commits as it goes. Call it on its own, with autocommit on.")));
}
