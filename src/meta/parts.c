/*
 * parts.c
 *	  The catalog's tables whose rows are mere parts of a topic or of a group.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "meta/parts.h"

static void
take_statement(HeapTuple row, TupleDesc desc, void *statement)
{
	*(char **) statement = SPI_getvalue(row, desc, 1);
}

void
parts_delete(const char *belongs_to, int32 id)
{
	char *statement = NULL;

	catalog_query(
		"SELECT 'WITH ' || string_agg(format('%1$I AS (DELETE FROM topics_data.%1$I WHERE %2$I = $1)',"
		" name, belongs_to), ', ') || ' SELECT' FROM topics_data.catalog_tables() WHERE belongs_to = $1",
		SQL_ARGS(TEXT_ARG(belongs_to)), take_statement, &statement);
	catalog_execute(statement, INT4_ARG(id));
}
