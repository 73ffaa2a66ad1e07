/*
 * clock.c
 *	  Time for deadlines.
 */
#include "postgres.h"

#include <time.h>

#include "kafka/process/clock.h"

Millis
clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (Millis) now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

long
clock_timeout(Millis until)
{
	Millis left = until - clock_now();

	return (long) Max(0, Min(left, PG_INT32_MAX));
}
