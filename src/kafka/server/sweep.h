/*
 * sweep.h
 *	  Closing the connections that are idle, or that hold memory and are too slow.
 */
#ifndef TOPICS_KAFKA_SWEEP_H
#define TOPICS_KAFKA_SWEEP_H

#include "kafka/process/clock.h"

/* Sweeps if it is time, and returns when to call again. */
extern Millis connections_sweep(void);

#endif
