/*
 * shifted_clock.c
 *	  Preloaded into a test's server, puts its clock forward by the seconds in a file.
 *
 * libfaketime will not do: PostgreSQL 15 forks its workers from a signal handler
 * that interrupts select(), and that library leaves the clock of those alone.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static const volatile int64_t *shift;

__attribute__((constructor)) static void
map_shift(void)
{
	int file = open(getenv("CLOCK_SHIFT_FILE"), O_RDONLY);

	shift = mmap(NULL, sizeof(*shift), PROT_READ, MAP_SHARED, file, 0);
	if (shift == MAP_FAILED)
		abort();
	close(file);
}

int
gettimeofday(struct timeval *restrict time, void *restrict zone)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	time->tv_sec = now.tv_sec + (shift != NULL ? *shift : 0);
	time->tv_usec = now.tv_nsec / 1000;
	return 0;
}
