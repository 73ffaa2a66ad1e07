/*
 * plpgsql_caller.h
 *	  What the PL/pgSQL function that runs a query will do with its rows.
 */
#ifndef TOPICS_PLPGSQL_CALLER_H
#define TOPICS_PLPGSQL_CALLER_H

/*
 * Each takes the error context under which the query's run began, and is false
 * if something else than PL/pgSQL runs it.
 */

/* EXECUTE ... INTO runs its query to the end and keeps one row. */
extern bool plpgsql_keeps_one_row(const ErrorContextCallback *context);

/* Whether it runs for an EXECUTE, or for a fetch from a cursor. */
extern bool plpgsql_executes_or_fetches(const ErrorContextCallback *context);

/* Whether a trigger, procedure or function that returns no set is fetching from a cursor. */
extern bool plpgsql_fetches_for_itself(const ErrorContextCallback *context);

#endif
