/*
 * clock.h
 *	  Time for deadlines.
 */
#ifndef TOPICS_KAFKA_CLOCK_H
#define TOPICS_KAFKA_CLOCK_H

/* Milliseconds on a clock that never goes back and that all processes share. */
typedef int64 Millis;

#define NEVER PG_INT64_MAX

extern Millis clock_now(void);

/* The same clock in microseconds, for measuring what work costs. */
typedef int64 Micros;

extern Micros clock_micros(void);

/* The milliseconds left until then, as a timeout for WaitLatch. */
extern long clock_timeout(Millis until);

#endif
