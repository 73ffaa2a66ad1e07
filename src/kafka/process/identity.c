/*
 * identity.c
 *	  What clients know this cluster and this broker by.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "commands/extension.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "cluster/citus.h"
#include "kafka/process/identity.h"
#include "meta/placement.h"
#include "meta/tables.h"

static struct
{
	uint64 found_at; /* a count of catalog changes */
	bool   clustered;
	int	   node;
	int64  controller_system_id;

	TimestampTz nodes_read_in; /* the start of that transaction */
	NodeStatus *nodes;		   /* in order */
	int			count;
	int			room;
} known;

bool
is_clustered(void)
{
	uint64 changes = catalog_changes;

	if (likely(known.found_at == changes))
		return known.clustered;
	known.clustered =
		citus_local_node() != NO_NODE && OidIsValid(get_extension_oid("pg_topics", true)) &&
		catalog_query("SELECT WHERE topics_data.is_kafka_cluster()", NULL, 0, NULL, NULL) > 0;
	known.node = known.clustered ? citus_local_node() : CONTROLLER_NODE;
	known.found_at = changes;
	return known.clustered;
}

bool
citus_is_loaded(void)
{
	static int loaded = -1;

	if (loaded < 0)
		loaded = GetConfigOption("citus.version", true, false) != NULL;
	return loaded;
}

bool
may_be_clustered(void)
{
	return known.clustered || citus_is_loaded();
}

int
this_node(void)
{
	if (IsTransactionState())
		is_clustered();
	return known.node;
}

static NodeStatus *
add_node(int node)
{
	if (known.count == known.room)
	{
		Size size = (2 * known.room + 1) * sizeof(NodeStatus);

		known.nodes =
			known.nodes ? repalloc(known.nodes, size) : MemoryContextAlloc(TopMemoryContext, size);
		known.room = 2 * known.room + 1;
	}
	known.nodes[known.count] = (NodeStatus){node};
	return &known.nodes[known.count++];
}

static void
take_node(HeapTuple row, TupleDesc desc, void *unused)
{
	bool		isnull;
	NodeStatus *status = add_node(DatumGetInt32(heap_getattr(row, 1, desc, &isnull)));
	const char *address = SPI_getvalue(row, desc, 4);

	status->timeline = DatumGetInt32(heap_getattr(row, 2, desc, &isnull));
	status->is_up = address != NULL && parse_address(address, &status->address);
	if (status->node == CONTROLLER_NODE)
		known.controller_system_id = DatumGetInt64(heap_getattr(row, 3, desc, &isnull));
}

static int
compare_nodes(const void *a, const void *b)
{
	return ((const NodeStatus *) a)->node - ((const NodeStatus *) b)->node;
}

const NodeStatus *
cluster_nodes(int *count)
{
	if (known.nodes_read_in != GetCurrentTransactionStartTimestamp())
	{
		known.count = 0;
		if (is_clustered())
			catalog_query("SELECT node, timeline, system_id, address FROM topics_data.kafka_broker"
						  " WHERE node <> $1",
						  SQL_ARGS(INT4_ARG(known.node)), take_node, NULL);
		*add_node(known.node) = (NodeStatus){known.node, (int32) GetWALInsertionTimeLine(), true,
											 kafka_advertised_address()};
		qsort(known.nodes, known.count, sizeof(NodeStatus), compare_nodes);
		known.nodes_read_in = GetCurrentTransactionStartTimestamp();
	}
	*count = known.count;
	return known.nodes;
}

const NodeStatus *
node_status(int node)
{
	int				  count;
	const NodeStatus *nodes = cluster_nodes(&count);

	return bsearch(&(NodeStatus){node}, nodes, count, sizeof(NodeStatus), compare_nodes);
}

uint64
cluster_system_id(void)
{
	if (is_controller())
		return GetSystemIdentifier();
	if (known.controller_system_id == 0 && IsTransactionState())
		node_status(CONTROLLER_NODE);
	return (uint64) known.controller_system_id;
}

/* A standby has its primary's. */
const char *
cluster_id(void)
{
	return cluster_system_id() != 0 ? psprintf(UINT64_FORMAT, cluster_system_id()) : NULL;
}
