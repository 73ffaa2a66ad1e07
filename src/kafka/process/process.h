/*
 * process.h
 *	  Start-up and housekeeping of the listener and its workers.
 */
#ifndef TOPICS_KAFKA_PROCESS_H
#define TOPICS_KAFKA_PROCESS_H

#include "lib/stringinfo.h"
#include "postmaster/bgworker.h"

#include "kafka/process/clock.h"

extern BackgroundWorker process_describe(const char *kind, const char *function);

/* Connects to the database.  A lock wait past the timeout fails; 0 for none. */
extern void process_start(int lock_timeout_ms);

/* Handles signals, and returns whether the configuration was reloaded. */
extern bool process_check_signals(void);

/* Call before sleeping; returns when to call it again. */
extern Millis process_report_statistics(void);

/* The process's one buffer for records, emptied.  Fresh memory costs more than filling it. */
extern StringInfo scratch_buffer(void);

#endif
