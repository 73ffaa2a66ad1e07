/*
 * plpgsql_caller.c
 *	  What the PL/pgSQL function that runs a query will do with its rows.
 *
 * The language's error context leads to the state that its plugins see.  We
 * read that, as there is room for only one plugin and a debugger may need it.
 */
#include "postgres.h"

#include <dlfcn.h>

#include "plpgsql.h"

#include "group/plpgsql_caller.h"

static const PLpgSQL_execstate *
function_state(const ErrorContextCallback *context)
{
	static void (*known_callback)(void *);
	Dl_info library;

	if (context == NULL)
		return NULL;
	if (known_callback == NULL && dladdr((void *) context->callback, &library) != 0 &&
		strstr(library.dli_fname, "/plpgsql.") != NULL)
		known_callback = context->callback;
	return context->callback == known_callback ? context->arg : NULL;
}

/* The EXECUTE that runs the query, or NULL.  SPI has a context of its own during one. */
static const PLpgSQL_stmt_dynexecute *
running_execute(const ErrorContextCallback *context)
{
	const PLpgSQL_execstate *state;

	if (context == NULL || function_state(context) != NULL)
		return NULL;
	state = function_state(context->previous);
	if (state == NULL || state->err_stmt == NULL ||
		state->err_stmt->cmd_type != PLPGSQL_STMT_DYNEXECUTE)
		return NULL;
	return (const PLpgSQL_stmt_dynexecute *) state->err_stmt;
}

bool
plpgsql_keeps_one_row(const ErrorContextCallback *context)
{
	const PLpgSQL_stmt_dynexecute *statement = running_execute(context);

	return statement != NULL && statement->into;
}

bool
plpgsql_executes_or_fetches(const ErrorContextCallback *context)
{
	return running_execute(context) != NULL || function_state(context) != NULL;
}

/* SPI has no context of its own while it fetches. */
bool
plpgsql_fetches_for_itself(const ErrorContextCallback *context)
{
	const PLpgSQL_execstate *state = function_state(context);

	return state != NULL && !state->retisset;
}
