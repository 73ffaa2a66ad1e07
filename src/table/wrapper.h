/*
 * wrapper.h
 *	  The parts of the foreign-data wrapper behind a topic's table.
 */
#ifndef TOPICS_WRAPPER_H
#define TOPICS_WRAPPER_H

#include "foreign/fdwapi.h"

/* The items of a plan's fdw_private.  Its fdw_exprs has the conditions' values. */
typedef enum PlanItem
{
	PLAN_FLAGS,
	PLAN_COLUMNS,	/* a bit for each that is needed */
	PLAN_CONDITIONS /* each from condition_pack */
} PlanItem;

#define PLAN_PARTITIONS_DESCEND 0x1
#define PLAN_OFFSETS_DESCEND	0x2
#define PLAN_SOLE_PARTITION		0x4 /* the order holds only while there is one partition */

/* Each fills in its own callbacks. */
extern void add_plan_routines(FdwRoutine *routine);
extern void add_scan_routines(FdwRoutine *routine);
extern void add_analyze_routines(FdwRoutine *routine);
extern void add_write_routines(FdwRoutine *routine);

#endif
