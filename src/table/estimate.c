/*
 * estimate.c
 *	  How many records a scan will read and return, for the planner.
 *
 * Offsets count records, so pruning with the values known at planning time
 * gives a close estimate without statistics.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "utils/selfuncs.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "meta/placement.h"
#include "table/estimate.h"
#include "table/prune.h"
#include "util/arrays.h"

#define SAMPLED_PARTITIONS 32
#define SAMPLED_BATCHES	   8

#define RECORDS_PER_UNKNOWN_PARTITION 10000

/* What to assume of "= ANY ($1)", as the planner does. */
#define UNKNOWN_LIST_LENGTH 10

/* With index_keys: what to assume of a key, and what a look-up costs for each of its records. */
#define RECORDS_PER_INDEXED_KEY 100
#define RECORDS_READ_PER_MATCH	30

/* Thins the selected partitions to a sample, and returns how many there were. */
static int
sample_partitions(IntSet *partitions, int width)
{
	int64 *members = palloc(sizeof(int64) * width);
	int	   count = 0;
	int	   sampled;

	for (int64 p = 0; intset_round(partitions, &p, false) && p < width; p++)
		members[count++] = p;
	sampled = Min(count, SAMPLED_PARTITIONS);
	for (int i = 0; i < sampled; i++)
		members[i] = members[i * count / sampled];
	partitions->members = members;
	partitions->nmembers = sampled;
	return count;
}

/* The share of the span's offsets that still have a record, judged by its first batches. */
static double
span_density(PrunedScan *pruned)
{
	Reader *reader = pruned->reader;
	int64	records = 0;
	int64	from = pruned->from;
	int64	end = pruned->end;

	reader_resume(reader, pruned->partition, from, end);
	for (int i = 1; i <= SAMPLED_BATCHES && reader_next_batch(reader, true); i++)
	{
		/* Old records are the likeliest to be gone, so a leading gap says little of the rest. */
		if (i == 1)
			from = reader->base_offset;
		records += reader->batch.count;
		if (i == SAMPLED_BATCHES)
			return (double) records /
				   (double) (reader->base_offset + reader->batch.last_offset_delta + 1 - from) *
				   (double) (end - Max(from, pruned->from)) / (double) (end - pruned->from);
	}
	return Min(1.0, (double) records / (double) (end - pruned->from));
}

static double
count_span_records(PrunedScan *pruned, const Selection *selection)
{
	const Layout *layout = pruned->reader->layout;
	bool		  compacted = (selection->topic->config.cleanup & CLEANUP_COMPACT) != 0;
	double		  records = 0;

	pruned_scan_start(pruned, selection);
	while (pruned_scan_next_span(pruned))
	{
		double offsets = (double) (pruned->end - pruned->from);

		if (compacted && pruned->segment + 1 < layout->nsegments)
			offsets *= span_density(pruned);
		records += offsets;
	}
	return records;
}

static int64
retained_offsets(PrunedScan *pruned, int64 partition)
{
	return pruned_scan_watermark(pruned, (int) partition) -
		   pruned->reader->layout->start_offsets[partition];
}

/*
 * Finding a time takes a search, so we search only the largest partition and
 * assume the same share of the others.  If it has no match, we search them all.
 */
static double
count_by_largest(PrunedScan *pruned, const Selection *selection, int64 largest, double retained)
{
	Selection one = *selection;
	double	  records;

	one.partitions = (IntSet){.min = largest, .max = largest};
	records = count_span_records(pruned, &one);
	if (records == 0)
		return count_span_records(pruned, selection);
	return records * retained / (double) retained_offsets(pruned, largest);
}

static ScanEstimate
measure_selection(RelOptInfo *rel, Selection *selection)
{
	PrunedScan	 *pruned = pruned_scan_open(selection->topic, GetActiveSnapshot());
	const Layout *layout = pruned->reader->layout;
	const IntSet *sample = &selection->partitions;
	ScanEstimate  estimate = {0};

	pruned->estimating = true;
	estimate.partitions = sample_partitions(&selection->partitions, layout->width);
	if (estimate.partitions > 0 && layout->nsegments > 0)
	{
		int64  largest = sample->members[0];
		double retained = 0;

		for (int i = 0; i < sample->nmembers; i++)
		{
			int64 offsets = retained_offsets(pruned, sample->members[i]);

			retained += (double) offsets;
			estimate.busy_partitions += offsets > 0;
			if (offsets > retained_offsets(pruned, largest))
				largest = sample->members[i];
		}
		estimate.read = selection->by_time ? count_by_largest(pruned, selection, largest, retained)
										   : count_span_records(pruned, selection);
		estimate.read *= estimate.partitions / sample->nmembers;
		rel->tuples = retained * layout->width / sample->nmembers;
	}
	rel->tuples = Max(rel->tuples, Max(estimate.read, 1));
	pruned_scan_close(pruned);

	estimate.selected = estimate.read;
	if (selection->offsets.members != NULL)
		estimate.selected = Min(estimate.read, selection->offsets.nmembers * estimate.partitions);
	estimate.returned = estimate.selected;
	return estimate;
}

/* Planning asks no other node, so it goes by the last ANALYZE. */
static ScanEstimate
assume_everything(RelOptInfo *rel, const Topic *topic)
{
	if (rel->tuples <= 0)
		rel->tuples = (double) topic->layout.width * RECORDS_PER_UNKNOWN_PARTITION;
	return (ScanEstimate){topic->layout.width, topic->layout.width, rel->tuples, rel->tuples,
						  rel->tuples};
}

ScanEstimate
estimate_scan(PlannerInfo *root, RelOptInfo *rel, const Topic *topic)
{
	Selection selection;
	List	 *unmeasured = NIL;
	ListCell *cell;

	if (topic_is_distributed(topic))
		return estimate_with_clauses(root, rel, topic, assume_everything(rel, topic),
									 rel->baserestrictinfo);
	selection_init(&selection, topic);
	foreach (cell, rel->baserestrictinfo)
	{
		Condition condition;
		Const	 *value = NULL;

		/* A sample of the partitions could miss the one that a key is in. */
		if (condition_from_clause(root, rel, lfirst(cell), &condition) &&
			condition.column != COLUMN_KEY)
			value = (Const *) estimate_expression_value(root, (Node *) condition.value);

		if (value != NULL && IsA(value, Const))
			selection_restrict(&selection, &condition, value->constvalue, value->constisnull);
		else
			unmeasured = lappend(unmeasured, lfirst(cell));
	}
	return estimate_with_clauses(root, rel, topic, measure_selection(rel, &selection), unmeasured);
}

static double
count_values(const Condition *condition)
{
	Const *list = (Const *) condition->value;

	if (!condition->is_array)
		return 1;
	if (IsA(list, ArrayExpr))
		return list_length(((ArrayExpr *) list)->elements);
	if (!IsA(list, Const) || list->constisnull)
		return UNKNOWN_LIST_LENGTH;
	return array_count(list->constvalue);
}

static Selectivity
selectivity_of(PlannerInfo *root, RelOptInfo *rel, List *clauses)
{
	return clauselist_selectivity(root, clauses, (int) rel->relid, JOIN_INNER, NULL);
}

/*
 * Nothing analyzes a topic by itself, and the planner would then expect a 200th of
 * it for each key.  Whoever asks for an index has keys that select far less.
 */
static Selectivity
key_selectivity(PlannerInfo *root, RelOptInfo *rel, const Topic *topic, List *clauses, double keys)
{
	Selectivity selectivity = selectivity_of(root, rel, clauses);

	if (clauses == NIL || !topic->config.index_keys ||
		SearchSysCacheExists3(STATRELATTINH, ObjectIdGetDatum(topic->relid),
							  Int16GetDatum(COLUMN_KEY + 1), BoolGetDatum(false)))
		return selectivity;
	return Min(selectivity, keys * RECORDS_PER_INDEXED_KEY / rel->tuples);
}

ScanEstimate
estimate_with_clauses(PlannerInfo *root, RelOptInfo *rel, const Topic *topic, ScanEstimate estimate,
					  List *clauses)
{
	List	   *ranges = NIL;
	List	   *keys = NIL;
	List	   *filters = NIL;
	Selectivity located = 1; /* narrows both what is read and what is selected */
	Selectivity selected;
	double		key_count = 0;
	ListCell   *cell;

	foreach (cell, clauses)
	{
		Condition condition;
		double	  values;

		if (!condition_from_clause(root, rel, lfirst(cell), &condition))
		{
			filters = lappend(filters, lfirst(cell));
			continue;
		}
		values = count_values(&condition);
		if (condition.column == COLUMN_KEY)
		{
			if (keys == NIL)
				estimate.read *= Min(1.0, values / topic->layout.partitions);
			estimate.busy_partitions = Min(estimate.busy_partitions, values);
			key_count = keys == NIL ? values : Min(key_count, values);
			keys = lappend(keys, lfirst(cell));
		}
		else if (condition.column == COLUMN_TS || condition.strategy != BTEqualStrategyNumber)
			ranges = lappend(ranges, lfirst(cell));
		else if (condition.column == COLUMN_OFFSET)
			located *= Min(1.0, values * topic->layout.width / rel->tuples);
		else if (values < estimate.partitions)
		{
			located *= values / estimate.partitions;
			estimate.partitions = values;
		}
	}
	located *= selectivity_of(root, rel, ranges);
	selected = located * key_selectivity(root, rel, topic, keys, key_count);

	estimate.busy_partitions = Min(estimate.busy_partitions, estimate.partitions);
	estimate.read *= located;
	estimate.selected *= selected;
	if (keys != NIL && topic->config.index_keys)
		estimate.read = Min(estimate.read, estimate.selected * RECORDS_READ_PER_MATCH);
	estimate.returned *= selected * selectivity_of(root, rel, filters);
	estimate.filters = list_concat_copy(estimate.filters, filters);
	return estimate;
}
