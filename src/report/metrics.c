/*
 * metrics.c
 *	  The status views in Prometheus's text format.
 *
 * The queries run as the caller, so the views decide what is shown.  Prometheus
 * wants each metric's lines together.  Each metric therefore has a buffer of its
 * own, which spares sorting the lines.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "util/millis.h"

#define MAX_METRICS_PER_QUERY 8
#define ROWS_PER_FETCH		  500

typedef struct Metric
{
	const char *name;
	const char *type;
	const char *help;
} Metric;

/*
 * The query's last columns are the metrics' values, and those before are labels
 * with the columns' names.  A null is left out.  A time is given as its age in
 * seconds, which is 0 for "infinity".
 */
typedef struct MetricQuery
{
	const char *sql;
	Metric		metrics[MAX_METRICS_PER_QUERY];
} MetricQuery;

static const MetricQuery queries[] = {
	{"SELECT current_database() AS database, floor(date_part('epoch', clock_timestamp()))::bigint",
	 {{"collected_timestamp_seconds", "gauge", "When these metrics were collected."}}},

	{"SELECT topic, partitions FROM topics.list",
	 {{"topic_partitions", "gauge", "Partitions that take writes."}}},

	{"SELECT topic, state, sum(bytes), count(*) FROM topics.segments GROUP BY 1, 2 ORDER BY 1, 2",
	 {{"topic_bytes", "gauge", "Disk space of the segments, by their state."},
	  {"topic_segments", "gauge", "Segments, by their state."}}},

	{"SELECT topic, coalesce(min(unlinked_at), 'infinity')"
	 " FROM topics.segments GROUP BY 1 ORDER BY 1",
	 {{"topic_unlinked_seconds", "gauge", "How long a removed segment has stayed on disk."}}},

	{"SELECT topic, round(extract(epoch FROM late), 3) FROM topics.maintenance",
	 {{"maintenance_late_seconds", "gauge",
	   "How long maintenance of the topic has been overdue."}}},

	{"SELECT topic, partitioner AS fits, (last_seen_at > now() - interval '15 minutes')::int"
	 " FROM topics.kafka_partitioners WHERE NOT matches AND partitioner <> 'other'",
	 {{"topic_partitioner_mismatch", "gauge",
	   "1 while Kafka producers place keys by another partitioner than the topic's."}}},

	{"SELECT * FROM topics_report.overdue",
	 {{"scheduled_overdue_records", "gauge", "Scheduled records that are past their time."},
	  {"scheduled_overdue_seconds", "gauge", "How long the first of them has been due."}}},

	{"SELECT topic, partition, start_offset, high_watermark, end_offset,"
	 " (blocked_since IS NOT NULL)::int, end_offset - high_watermark,"
	 " coalesce(blocked_since, 'infinity') FROM topics.partitions",
	 {{"partition_start_offset", "gauge", "The first offset that has not been removed."},
	  {"partition_high_watermark", "gauge", "One past the last record that can be read."},
	  {"partition_end_offset", "gauge", "One past the last record written, committed or not."},
	  {"partition_blocked", "gauge", "1 while readers wait for an open transaction."},
	  {"partition_blocked_records", "gauge", "Records that cannot be read until it ends."},
	  {"partition_blocked_seconds", "gauge", "Age of the uncommitted record that they wait at."}}},

	{"SELECT topic, partition, node, unreachable::int FROM topics_report.reach",
	 {{"partition_unreachable", "gauge",
	   "1 while the node that owns the partition does not answer."}}},

	{"SELECT topic, group_name AS group, members, paused::int, dead_letters FROM topics.groups",
	 {{"group_members", "gauge", "Members of the group."},
	  {"group_paused", "gauge", "1 while the group is paused."},
	  {"group_dead_letters_total", "counter", "Records sent to the dead-letter topic."}}},

	{"SELECT topic, group_name AS group, (handler_state = 'stopped')::int FROM topics.groups",
	 {{"subscription_stopped", "gauge", "1 while the group's handler should run, and cannot."}}},

	{"SELECT topic, group_name AS group, partition, committed_offset, lag, lost_records,"
	 " coalesce(oldest_unread, 'infinity') FROM topics.lag",
	 {{"group_committed_offset", "gauge", "The next offset that the group will read."},
	  {"group_lag", "gauge", "Records that the group has yet to read."},
	  {"group_lost_records", "gauge", "Records that were removed before the group read them."},
	  {"group_oldest_unread_seconds", "gauge",
	   "Time since the first record that the group has yet to read was written."}}},

	/* The rows without a state are the groups' totals. */
	{"SELECT topic, group_name AS group, state,"
	 " CASE WHEN state IS NOT NULL THEN count(*) END,"
	 " CASE WHEN state IS NULL THEN sum((attempts > 1 OR retry_at IS NOT NULL)::int) END,"
	 " CASE WHEN state IS NULL THEN max(attempts) END,"
	 " CASE WHEN state IS NULL THEN max(last_progress) END,"
	 " CASE WHEN state IS NULL THEN sum(resets) END,"
	 " CASE WHEN state IS NULL THEN sum(skipped_records) END"
	 " FROM topics.lanes GROUP BY topic, group_name, ROLLUP (state) ORDER BY 1, 2, 3",
	 {{"group_lanes", "gauge", "Lanes, by their state."},
	  {"group_retrying_lanes", "gauge", "Lanes whose record has failed, and is tried again."},
	  {"group_attempts", "gauge", "The most deliveries of any record that a lane is at."},
	  {"group_idle_seconds", "gauge", "Time since the group consumed or answered for a record."},
	  {"group_resets_total", "counter", "Times that the out_of_range setting moved a lane."},
	  {"group_skipped_records_total", "counter", "Records that those moves passed over."}}},
};

/* An SQL_ASCII database can have a name that is not UTF-8, which would fail the whole scrape. */
static void
append_label_value(StringInfo out, const char *value)
{
	bool needs_hex = GetDatabaseEncoding() == PG_SQL_ASCII &&
					 !pg_verify_mbstr(PG_UTF8, value, (int) strlen(value), true);

	for (; *value != '\0'; value++)
	{
		if (needs_hex && IS_HIGHBIT_SET(*value))
		{
			appendStringInfo(out, "\\\\x%02x", (unsigned char) *value);
			continue;
		}
		if (*value == '\\' || *value == '"' || *value == '\n')
			appendStringInfoCharMacro(out, '\\');
		appendStringInfoCharMacro(out, *value == '\n' ? 'n' : *value);
	}
}

static char *
format_age(TimestampTz time)
{
	TimestampTz now = GetCurrentTimestamp();
	long long	millis = time < now ? (now - time) / USECS_PER_MSEC : 0;

	return millis == 0 ? "0" : psprintf("%lld.%03lld", millis / 1000, millis % 1000);
}

/* Returns NULL for a null. */
static char *
column_text(HeapTuple row, TupleDesc desc, FmgrInfo *outputs, int column)
{
	bool  isnull;
	Datum value = heap_getattr(row, column + 1, desc, &isnull);

	if (isnull)
		return NULL;
	if (TupleDescAttr(desc, column)->atttypid == TIMESTAMPTZOID)
		return format_age(DatumGetTimestampTz(value));
	return OutputFunctionCall(&outputs[column], value);
}

static char *
format_labels(HeapTuple row, TupleDesc desc, FmgrInfo *outputs, int nlabels)
{
	StringInfoData labels;

	initStringInfo(&labels);
	for (int i = 0; i < nlabels; i++)
	{
		char *value = column_text(row, desc, outputs, i);

		if (value == NULL)
			continue;
		appendStringInfo(&labels, "%c%s=\"", labels.len == 0 ? '{' : ',',
						 NameStr(TupleDescAttr(desc, i)->attname));
		append_label_value(&labels, value);
		appendStringInfoChar(&labels, '"');
	}
	if (labels.len > 0)
		appendStringInfoChar(&labels, '}');
	return labels.data;
}

static void
add_samples(const MetricQuery *query, int nmetrics, const SPITupleTable *rows, StringInfo lines)
{
	TupleDesc desc = rows->tupdesc;
	FmgrInfo *outputs = palloc(sizeof(FmgrInfo) * desc->natts);
	int		  nlabels = desc->natts - nmetrics;

	Assert(nlabels >= 0);
	for (int i = 0; i < desc->natts; i++)
	{
		Oid	 function;
		bool is_varlena;

		getTypeOutputInfo(TupleDescAttr(desc, i)->atttypid, &function, &is_varlena);
		fmgr_info(function, &outputs[i]);
	}

	for (uint64 row = 0; row < rows->numvals; row++)
	{
		char *labels = format_labels(rows->vals[row], desc, outputs, nlabels);

		for (int i = 0; i < nmetrics; i++)
		{
			char *value = column_text(rows->vals[row], desc, outputs, nlabels + i);

			if (value != NULL)
				appendStringInfo(&lines[i], "pg_topics_%s%s %s\n", query->metrics[i].name, labels,
								 value);
		}
		pfree(labels);
	}
}

static void
append_metrics(StringInfo out, const MetricQuery *query, MemoryContext scratch)
{
	Portal		   portal = SPI_cursor_open_with_args(NULL, query->sql, 0, NULL, NULL, NULL, false,
													  CURSOR_OPT_NO_SCROLL);
	StringInfoData lines[MAX_METRICS_PER_QUERY];
	int			   nmetrics = 0;

	while (nmetrics < MAX_METRICS_PER_QUERY && query->metrics[nmetrics].name != NULL)
		initStringInfo(&lines[nmetrics++]);

	do
	{
		MemoryContext caller;

		SPI_cursor_fetch(portal, true, ROWS_PER_FETCH);
		caller = MemoryContextSwitchTo(scratch);
		add_samples(query, nmetrics, SPI_tuptable, lines);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
		SPI_freetuptable(SPI_tuptable);
	} while (SPI_processed == ROWS_PER_FETCH);
	SPI_cursor_close(portal);

	for (int i = 0; i < nmetrics; i++)
	{
		const Metric *metric = &query->metrics[i];

		if (lines[i].len > 0)
		{
			appendStringInfo(out, "# HELP pg_topics_%s %s\n# TYPE pg_topics_%s %s\n", metric->name,
							 metric->help, metric->name, metric->type);
			appendBinaryStringInfo(out, lines[i].data, lines[i].len);
		}
		pfree(lines[i].data);
	}
}

PG_FUNCTION_INFO_V1(topics_metrics);
Datum
topics_metrics(PG_FUNCTION_ARGS)
{
	StringInfoData out;
	MemoryContext  scratch;

	initStringInfo(&out);
	appendStringInfoSpaces(&out, VARHDRSZ);

	SPI_connect();
	scratch =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics metrics", ALLOCSET_DEFAULT_SIZES);
	for (size_t i = 0; i < lengthof(queries); i++)
		append_metrics(&out, &queries[i], scratch);
	SPI_finish();

	SET_VARSIZE(out.data, out.len);
	PG_RETURN_TEXT_P(out.data);
}
