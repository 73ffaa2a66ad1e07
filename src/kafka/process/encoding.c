/*
 * encoding.c
 *	  Strings between Kafka's UTF-8 and the database's encoding.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "kafka/process/encoding.h"
#include "kafka/protocol/wire.h"
#include "util/bytes.h"

char *
database_string(const char *utf8)
{
	text *converted = bytes_to_text(bytes_from_cstring(utf8));

	return converted != NULL ? text_to_cstring(converted) : NULL;
}

const char *
client_string(const char *string)
{
	return pg_server_to_any(string, (int) strlen(string), PG_UTF8);
}
