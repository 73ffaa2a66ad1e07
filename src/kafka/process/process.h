/*
 * process.h
 *	  Start-up and housekeeping of the listener and its workers.
 */
#ifndef TOPICS_KAFKA_PROCESS_H
#define TOPICS_KAFKA_PROCESS_H

#include "lib/stringinfo.h"
#include "postmaster/bgworker.h"

#include "kafka/process/clock.h"

/* Describes a background worker named "pg_topics kafka <kind>", for registering it. */
extern BackgroundWorker process_describe(const char *kind, const char *function);

/* Sets up signals and connects to the database.  A lock timeout of 0 means none. */
extern void process_start(int lock_timeout_ms);

/* Handles signals, and returns whether the configuration was reloaded. */
extern bool process_check_signals(void);

/*
 * Counts the cancel requests so far, including those of timeouts.  Call it
 * between transactions.  It drops a pending one, which is in the count already.
 */
extern int process_cancels(void);

/* Flushes cumulative statistics.  Call it before sleeping; it returns when to call again. */
extern Millis process_report_statistics(void);

/*
 * Empties and returns the process's one buffer for records.  It is reused
 * because faulting in fresh memory costs more than filling it.
 */
extern StringInfo scratch_buffer(void);

#endif
