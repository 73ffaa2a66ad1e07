/*
 * topic_table.h
 *	  From a foreign table to the topic that it stands for.
 */
#ifndef TOPICS_TOPIC_TABLE_H
#define TOPICS_TOPIC_TABLE_H

#include "utils/relcache.h"

#include "read/record_values.h"

/* The name of both the foreign-data wrapper and its one server. */
#define WRAPPER_NAME "pg_topics"

extern const char *const topic_table_column_names[RECORD_COLUMNS];

/* Whether the table is on our server.  During a restore it has no topic yet. */
extern bool is_wrapper_table(Oid relid);

/* Whether the table has exactly a topic's columns.  With no topic, any topic's. */
extern bool topic_table_has_columns(Relation table, const Topic *topic);

/* Raises an error unless the table, which the caller has locked, is a topic's. */
extern Topic *topic_of_table(Relation table);

/* For turning records into the table's rows. */
extern RowFormat topic_table_row_format(Relation table, const Topic *topic, int columns);

#endif
