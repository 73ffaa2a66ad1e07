/*
 * runner.h
 *	  The background workers that call handlers.
 */
#ifndef TOPICS_RUNNER_H
#define TOPICS_RUNNER_H

#include "storage/dsm.h"

/* It travels in bgw_extra. */
typedef struct RunnerOrders
{
	dsm_handle pool;
	int		   slot;
} RunnerOrders;

extern PGDLLEXPORT void topics_runner_main(Datum database_oid) __attribute__((noreturn));

#endif
