/*
 * clock.c
 *	  Time for deadlines.
 */
#include "postgres.h"

#include <time.h>

#include "kafka/process/clock.h"

Micros
clock_micros(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (Micros) now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

Millis
clock_now(void)
{
	return clock_micros() / 1000;
}

long
clock_timeout(Millis until)
{
	Millis left = until - clock_now();

	return (long) Max(0, Min(left, PG_INT32_MAX));
}
