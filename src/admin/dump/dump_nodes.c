/*
 * dump_nodes.c
 *	  Handing pg_dump the parts of distributed topics that lie on other nodes.
 *
 * Only the extension's owner may ask a node, so these check their caller first.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "admin/dump/dump_batches.h"
#include "admin/dump/packed_rows.h"
#include "cluster/call.h"
#include "meta/tables.h"
#include "store/chunks.h"
#include "store/key_index.h"

PG_FUNCTION_INFO_V1(topics_dump_distributed);
Datum
topics_dump_distributed(PG_FUNCTION_ARGS)
{
	check_may_dump();
	InitMaterializedSRF(fcinfo, 0);
	if (local_node_hook() != NO_NODE)
	{
		keep_transactions_open();
		add_query_rows(fcinfo, "SELECT * FROM topics_data.merge_dumps()");
	}
	return 0;
}

PG_FUNCTION_INFO_V1(topics_dump_node_batches);
Datum
topics_dump_node_batches(PG_FUNCTION_ARGS)
{
	check_may_dump();
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1) || PG_ARGISNULL(3))
		add_query_rows(fcinfo, "SELECT NULL::bytea");
	else
		add_query_rows(
			fcinfo,
			psprintf("SELECT decode(a, 'hex') FROM topics_data.ask_node(%d,"
					 " 'SELECT encode(topics_data.keep_partitions(topics_data.dump_batches("
					 "  $1[1]::bigint, $1[2]::int), $1[3]::bigint[]), ''hex'')',"
					 " ARRAY[" INT64_FORMAT "::text, %s::text, %s]) a WHERE a <> ''",
					 PG_GETARG_INT32(0), PG_GETARG_INT64(1),
					 PG_ARGISNULL(2) ? "NULL" : psprintf("%d", PG_GETARG_INT32(2)),
					 quote_literal_cstr(OidOutputFunctionCall(F_ARRAY_OUT, PG_GETARG_DATUM(3)))));
	return 0;
}

/* A node may have rows of a partition that is coming or has left.  Key rows serve all partitions. */
PG_FUNCTION_INFO_V1(topics_keep_partitions);
Datum
topics_keep_partitions(PG_FUNCTION_ARGS)
{
	Bytes		   packed = bytes_from_bytea(PG_GETARG_DATUM(0));
	int			   count = array_count(PG_GETARG_DATUM(1));
	int64		  *partitions = int64_array_values(PG_GETARG_DATUM(1), count);
	Bitmapset	  *wanted = NULL;
	StringInfoData kept;

	request_check_caller();
	for (int i = 0; i < count; i++)
		wanted = bms_add_member(wanted, (int) partitions[i]);
	initStringInfo(&kept);
	while (packed.len > 0)
	{
		const char *start = packed.data;
		Datum		values[SEGMENT_COLUMNS];
		bool		nulls[SEGMENT_COLUMNS];
		Bytes		batch;
		int			partition;

		if (!unpack_row(&packed, values, nulls, &batch))
			elog(ERROR, "rows are not as dump_batches packs them");
		partition = DatumGetInt32(values[SEGMENT_COLUMN_PARTITION]);
		if (partition == KEY_ROW ||
			bms_is_member(Max(partition, chunk_partition(partition)), wanted))
			appendBinaryStringInfo(&kept, start, (int) (packed.data - start));
	}
	PG_RETURN_BYTEA_P(bytes_to_bytea((Bytes){kept.data, kept.len}));
}
