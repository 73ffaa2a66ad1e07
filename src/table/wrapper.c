/*
 * wrapper.c
 *	  The foreign-data wrapper's entry point.
 */
#include "postgres.h"

#include "fmgr.h"

#include "table/wrapper.h"

PG_FUNCTION_INFO_V1(topics_wrapper_handler);
Datum
topics_wrapper_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	add_plan_routines(routine);
	add_scan_routines(routine);
	add_analyze_routines(routine);
	add_write_routines(routine);
	PG_RETURN_POINTER(routine);
}
