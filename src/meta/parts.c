/*
 * parts.c
 *	  The catalog's tables whose rows are mere parts of a topic or of a group.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "meta/parts.h"

static void
take_statement(HeapTuple row, TupleDesc desc, void *statement)
{
	*(char **) statement = SPI_getvalue(row, desc, 1);
}

void
parts_delete(const char *belongs_to, int32 id)
{
	static char *statements[2];
	char	   **kept = &statements[strcmp(belongs_to, PART_OF_GROUP) == 0];
	char		*statement = NULL;

	/* The list belongs to the extension's version, and so to this library. */
	if (*kept == NULL)
	{
		catalog_query(
			"SELECT 'WITH ' || string_agg(format('%1$I AS (DELETE FROM topics_data.%1$I WHERE %2$I = $1)',"
			" name, belongs_to), ', ') || ' SELECT' FROM topics_data.catalog_tables() WHERE belongs_to = $1",
			SQL_ARGS(TEXT_ARG(belongs_to)), take_statement, &statement);
		*kept = MemoryContextStrdup(TopMemoryContext, statement);
	}
	catalog_execute(*kept, INT4_ARG(id));
}
