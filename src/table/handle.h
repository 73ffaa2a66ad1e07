/*
 * handle.h
 *	  From a foreign table to the topic that it stands for.
 */
#ifndef TOPICS_HANDLE_H
#define TOPICS_HANDLE_H

#include "utils/relcache.h"

#include "log/rows.h"

/* The name of both the foreign-data wrapper and its one server. */
#define WRAPPER_NAME "pg_topics"

extern const char *const handle_column_names[RECORD_COLUMNS];

/* Whether the table is on our server.  During a restore it has no topic yet. */
extern bool is_wrapper_table(Oid relid);

/* Whether the table has exactly a topic's columns.  With no topic, any topic's. */
extern bool handle_has_columns(Relation table, const Topic *topic);

/* Raises an error unless the table, which the caller has locked, is a topic's. */
extern Topic *handle_topic(Relation table);

/* For turning records into the table's rows. */
extern RowFormat handle_row_format(Relation table, const Topic *topic, int columns);

#endif
