/*
 * source.h
 *	  Asking the source, through postgres_fdw and as the current user.
 *
 * postgres_fdw keeps one REPEATABLE READ transaction there for each of ours, so
 * all the replies in a transaction are of one snapshot.
 */
#ifndef TOPICS_SOURCE_H
#define TOPICS_SOURCE_H

#include "admin/mirror/fields.h"
#include "util/bytes.h"

typedef struct Source
{
	const char *server;
	const char *topic;
	Oid			relid;
} Source;

/* Raises an error unless the current user can mirror through that server. */
extern void source_check_server(const char *name);

/* These make and drop a foreign table, and so must be called in one transaction. */
extern Source source_open(const char *server, const char *topic);
extern void	  source_close(const Source *source);

/* "fields" may be NULL, and "batches" null.  What it allocates is freed after each row. */
typedef void (*ReplyCallback)(Jsonb *fields, Bytes batches, void *context);

/* "arguments" may be NULL.  A callback may ask again. */
extern void source_ask(const Source *source, const char *what, Jsonb *arguments,
					   ReplyCallback each_row, void *context);

#endif
