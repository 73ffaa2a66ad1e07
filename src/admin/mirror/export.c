/*
 * export.c
 *	  The source's answers to a mirror's requests, other than for the log.
 */
#include "postgres.h"

#include "access/timeline.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "port/pg_crc32c.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "admin/mirror/export.h"
#include "read/timeline.h"
#include "read/watermark.h"

#define ROWS_PER_FETCH 100

/* Unlike catalog_query, this reads with the active snapshot, as the reader does. */
static void
query_snapshot(const char *function, const Topic *topic, Jsonb *request,
			   void (*each_row)(Jsonb *, void *), void *context)
{
	SavedUser	  saved = become_catalog_owner();
	MemoryContext caller = CurrentMemoryContext;
	Portal		  portal;

	SPI_connect();
	portal = SPI_cursor_open_with_args(
		NULL, psprintf("SELECT * FROM " DATA_SCHEMA ".%s($1, $2)", function), 2,
		(Oid[]){INT4OID, JSONBOID}, (Datum[]){Int32GetDatum(topic->id), PointerGetDatum(request)},
		NULL, true, 0);
	for (SPI_cursor_fetch(portal, true, ROWS_PER_FETCH); SPI_processed > 0;
		 SPI_cursor_fetch(portal, true, ROWS_PER_FETCH))
	{
		MemoryContextSwitchTo(caller);
		for (uint64 i = 0; i < SPI_processed; i++)
		{
			bool  isnull;
			Datum value = SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &isnull);

			each_row((Jsonb *) DatumGetPointer(value), context);
		}
		SPI_freetuptable(SPI_tuptable);
	}
	SPI_cursor_close(portal);
	SPI_finish();
	restore_user(saved);
}

static void
add_row(Jsonb *fields, void *reply)
{
	reply_add(reply, fields, NULL);
}

static void
keep_row(Jsonb *fields, void *result)
{
	*(Jsonb **) result = DatumGetJsonbPCopy(PointerGetDatum(fields));
}

int64
record_checksum(const Record *record)
{
	uint64	  timestamp = pg_hton64((uint64) record->timestamp);
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, &timestamp, sizeof(timestamp));
	COMP_CRC32C(crc, record->key.data, Max(record->key.len, 0));
	COMP_CRC32C(crc, record->value.data, Max(record->value.len, 0));
	FIN_CRC32C(crc);
	return (int64) crc + 1;
}

/* Whether the offset below "end" still has the record that was copied, if that can be told. */
static bool
record_is_unchanged(Reader *reader, int partition, int64 end, int64 checksum, int64 rewritten_to)
{
	const Layout *layout = reader->layout;
	Record		  record;

	if (end <= layout->start_offsets[partition])
		return true;
	reader_resume(reader, partition, end - 1, end);
	if (reader_next(reader, &record))
		return record_checksum(&record) == checksum;
	return checksum == NO_RECORD_CHECKSUM || layout->erasing_since != 0 ||
		   layout->segments[layout_find_segment(layout, partition, end - 1)].position <
			   rewritten_to;
}

/*
 * The first partition that no longer has all that the mirror has copied, or -1.  Timelines tell
 * of a failover.  A restore leaves none, so we also look at the last record that was copied.
 */
static int
find_cut(Reader *reader, Jsonb *request, const int64 *watermarks, int64 rewritten_to)
{
	int64	  *copied = field_offsets(request, "copied");
	int64	  *checksums = field_offsets(request, "checksums");
	TimeLineID timeline = (TimeLineID) field_number(request, "timeline", 0, PG_UINT32_MAX);
	bool	   promoted = timeline != current_timeline() &&
					(uint64) field_number(request, "system", PG_INT64_MIN, PG_INT64_MAX) ==
						GetSystemIdentifier();
	bool follows = promoted && tliInHistory(timeline, readTimeLineHistory(current_timeline()));

	for (int p = 0; p < MAX_PARTITIONS; p++)
	{
		CHECK_FOR_INTERRUPTS();
		if (copied[p] == 0)
			continue;
		if (p >= reader->layout->width || copied[p] > watermarks[p] ||
			(promoted && (!follows || copied[p] > timeline_end(reader, p, timeline))) ||
			!record_is_unchanged(reader, p, copied[p], checksums[p], rewritten_to))
			return p;
	}
	return -1;
}

static void
export_topic(Reader *reader, Jsonb *request, Reply *reply)
{
	int	   width = reader->layout->width;
	int64 *watermarks = palloc(sizeof(int64) * width);
	Jsonb *fields = NULL;
	int	   cut;

	query_snapshot("export_topic", reader->topic, request, keep_row, &fields);
	for (int p = 0; p < width; p++)
		watermarks[p] = high_watermark(reader, p);
	cut = find_cut(reader, request, watermarks,
				   field_number(fields, "rewritten_to", 0, PG_INT64_MAX));
	reply_add(reply,
			  fields_query("SELECT $1 || jsonb_build_object('watermarks', $2, 'cut', $3,"
						   " 'system', $4, 'timeline', $5)",
						   SQL_ARGS(JSONB_ARG(fields), INT8S_ARG(watermarks, width), INT4_ARG(cut),
									INT8_ARG((int64) GetSystemIdentifier()),
									INT8_ARG(current_timeline()))),
			  NULL);
}

void
export_answer(Jsonb *request, Reply *reply)
{
	char   *what = field_string(request, "what");
	char   *name = field_string(request, "topic");
	Topic  *topic;
	Reader *reader;

	field_number(request, "format", MIRROR_FORMAT, MIRROR_FORMAT);

	/* Only the owner sees every group, and a copy that lacked some would lose their positions. */
	topic_get(name, GetUserId(), TOPIC_ADMIN);
	topic = topic_open(name, TOPIC_READ);
	topic_check_access(topic, GetUserId(), TOPIC_ADMIN);

	reader = reader_open(topic, GetActiveSnapshot());
	if (reader->layout->nsegments == 0)
		topic_not_found(name);
	if (strcmp(what, "topic") == 0)
		export_topic(reader, request, reply);
	else if (strcmp(what, "log") == 0)
		export_log(reader, request, reply);
	else if (strcmp(what, "groups") == 0 || strcmp(what, "positions") == 0 ||
			 strcmp(what, "scheduled") == 0 || strcmp(what, "redriven") == 0 ||
			 strcmp(what, "producers") == 0)
		query_snapshot(psprintf("export_%s", what), topic, request, add_row, reply);
	else
		bad_field("what");
	reader_close(reader);
}
