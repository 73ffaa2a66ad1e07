/*
 * cluster_scan.h
 *	  A pruned scan of a distributed topic, which reads each partition at its owner.
 */
#ifndef TOPICS_CLUSTER_SCAN_H
#define TOPICS_CLUSTER_SCAN_H

#include "table/prune.h"

typedef struct ClusterScan ClusterScan;

/*
 * It takes its order and its snapshot from "pruned", and reads this node's partitions
 * with it.  Other nodes send only the given columns.  Any other topic is all here.
 */
extern ClusterScan *cluster_scan_open(PrunedScan *pruned, int columns);

/* Leaves "pruned" open. */
extern void cluster_scan_close(ClusterScan *scan);

/* These do as their twins in prune.h.  A record is in pruned->partition. */
extern void cluster_scan_start(ClusterScan *scan, const Selection *selection);
extern bool cluster_scan_next(ClusterScan *scan, Record *record);

/* Leaves out the rest of the current partition. */
extern void cluster_scan_leave_partition(ClusterScan *scan);

#endif
