/*
 * clock.h
 *	  The benchmark clients' clock, in seconds.
 */
#ifndef BENCH_CLOCK_H
#define BENCH_CLOCK_H

#include <time.h>

static inline double
seconds_on(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (double) time.tv_sec + (double) time.tv_nsec / 1e9;
}

static inline double
now(void)
{
	return seconds_on(CLOCK_MONOTONIC);
}

static inline void
sleep_until(double moment)
{
	struct timespec time = {(time_t) moment, (long) ((moment - (double) (time_t) moment) * 1e9)};

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
}

#endif
