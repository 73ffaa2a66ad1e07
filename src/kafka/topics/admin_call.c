/*
 * admin_call.c
 *	  Administration for a Kafka client: SQL's own functions, called as its role.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/timeout.h"

#include "kafka/process/encoding.h"
#include "kafka/topics/admin_call.h"
#include "util/errcodes.h"

#define DEFAULT_TIMEOUT_MS 30000
#define MIN_TIMEOUT_MS	   1000
#define MAX_TIMEOUT_MS	   300000
#define MAX_MESSAGE_CHARS  2000
#define MAX_SQL_ARGS	   3

typedef struct Attempt
{
	const AdminCall *call;
	void (*change)(void *);
	void *argument;
} Attempt;

static KafkaError refusal;

void
admin_refuse(KafkaError error, const char *message)
{
	refusal = error;
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg_internal("%s", message)));
}

void
refuse_repeat(void *argument)
{
	admin_refuse(KAFKA_INVALID_REQUEST, "The request names it more than once.");
}

void
admin_check_found(KafkaError error)
{
	if (error != KAFKA_OK)
		admin_refuse(error, error == KAFKA_TOPIC_AUTHORIZATION_FAILED
								? "Only the topic's owner may administer it."
								: "This server does not host this topic.");
}

Topic *
admin_find_topic(const char *name)
{
	Topic *topic;

	admin_check_found(find_topic(name, TOPIC_ADMIN, &topic));
	return topic;
}

int64
admin_sql(const char *sql, const SqlArg *args, int nargs)
{
	Oid	  types[MAX_SQL_ARGS];
	Datum values[MAX_SQL_ARGS];
	int64 result = 0;
	bool  isnull;

	Assert(nargs <= MAX_SQL_ARGS);
	for (int i = 0; i < nargs; i++)
	{
		types[i] = args[i].type;
		values[i] = args[i].value;
	}
	SPI_connect();
	if (SPI_execute_with_args(sql, nargs, types, values, NULL, false, 1) != SPI_OK_SELECT)
		elog(ERROR, "could not run \"%s\"", sql);
	if (SPI_processed > 0 && SPI_gettypeid(SPI_tuptable->tupdesc, 1) == INT8OID)
		result =
			DatumGetInt64(SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &isnull));
	SPI_finish();
	return result;
}

static bool
run_attempt(void *argument)
{
	const Attempt *attempt = argument;
	int32		   timeout = attempt->call->timeout_ms;

	/* To Kafka, a timeout of 0 means not to wait for the change.  We always wait. */
	timeout = timeout <= 0 ? DEFAULT_TIMEOUT_MS : Max(MIN_TIMEOUT_MS, Min(timeout, MAX_TIMEOUT_MS));
	enable_timeout_after(STATEMENT_TIMEOUT, timeout);
	attempt->change(attempt->argument);
	disable_timeout(STATEMENT_TIMEOUT, true);
	CHECK_FOR_INTERRUPTS();
	return !attempt->call->validate_only;
}

static KafkaError
error_code(const AdminCall *call, const ErrorData *error)
{
	if (refusal != KAFKA_OK)
		return refusal;
	if (error_is_retryable(error))
		return KAFKA_REQUEST_TIMED_OUT;
	switch (error->sqlerrcode)
	{
		case ERRCODE_INSUFFICIENT_PRIVILEGE:
			return KAFKA_TOPIC_AUTHORIZATION_FAILED;
		case ERRCODE_UNDEFINED_OBJECT:
			return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
		case ERRCODE_TOPICS_NOT_OWNER:
			return KAFKA_NOT_LEADER_OR_FOLLOWER;
		case ERRCODE_DUPLICATE_OBJECT:
			return KAFKA_TOPIC_ALREADY_EXISTS;
		case ERRCODE_TOPICS_OUT_OF_RANGE:
			return KAFKA_OFFSET_OUT_OF_RANGE;
		case ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST:
		case ERRCODE_READ_ONLY_SQL_TRANSACTION:
		case ERRCODE_PROGRAM_LIMIT_EXCEEDED:
			return KAFKA_POLICY_VIOLATION;
		case ERRCODE_INVALID_PARAMETER_VALUE:
			return call->invalid != KAFKA_OK ? call->invalid : KAFKA_INVALID_REQUEST;
		default:
			return KAFKA_UNKNOWN_SERVER_ERROR;
	}
}

static bool
explain_error(void *argument)
{
	ErrorData *error = argument;
	char *text = error->hint ? psprintf("%s. %s", error->message, error->hint) : error->message;

	text[pg_mbcharcliplen(text, (int) strlen(text), MAX_MESSAGE_CHARS)] = '\0';
	error->message = pstrdup(client_string(text));
	return true;
}

KafkaError
admin_attempt(const AdminCall *call, void (*change)(void *), void *argument, const char **message)
{
	Attempt	   attempt = {call, change, argument};
	ErrorData *error;
	KafkaError code;

	refusal = KAFKA_OK;
	*message = NULL;
	error = try_change_as_client(call->request->client, run_attempt, &attempt);
	if (error == NULL)
		return KAFKA_OK;
	code = error_code(call, error);
	if (code == KAFKA_UNKNOWN_SERVER_ERROR)
		log_error(error);
	/* Converting to UTF-8 may read the catalog. */
	if (try_work(explain_error, error) == NULL)
		*message = error->message;
	return code;
}
