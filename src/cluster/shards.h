/*
 * shards.h
 *	  What a table is to Citus.
 */
#ifndef TOPICS_SHARDS_H
#define TOPICS_SHARDS_H

#include "nodes/pg_list.h"

typedef enum Spread
{
	SPREAD_NONE,	  /* Citus does not manage it */
	SPREAD_SHARDED,	  /* each row is on one node */
	SPREAD_REFERENCE, /* the coordinator has all rows, and other nodes may have copies */
	SPREAD_REPLICATED /* each row is on some nodes */
} Spread;

typedef struct CitusTable
{
	Spread spread;
	Oid	   relid; /* of the table that users name; itself, unless it is a shard */
} CitusTable;

extern CitusTable citus_table(Oid relid);

/* Until the transaction ends, lets Citus put triggers on shards. */
extern void citus_allow_triggers(void);

/* At pre-commit: how the names end of the shards that this transaction moves or splits off this node. */
extern List *citus_departing_shards(void);

#endif
