/*
 * reader.c
 *	  A libpq consumer for the benchmarks, as a Python one would time itself.
 *
 * It runs the statements that it is given until it has the expected number of
 * records, and prints its figures as JSON.  It can produce too: in step with
 * consuming, or at a steady rate, to measure latency.
 */
#include <getopt.h>
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <zlib.h>

#include <libpq-fe.h>

#include "clock.h"

#define ROUND_TRIPS	 1000
#define TIME_LIMIT_S 600
#define KEPT_BYTES	 (64 * 1024 * 1024)

/* The columns that "fetch" returns.  A row with a null value is no record. */
enum
{
	TOKEN,
	KEY,
	VALUE
};

static long		   records;
static const char *before; /* runs ahead of each fetch */
static const char *fetch;
static const char *settle;	/* takes the tokens as an array, in the fetch's transaction */
static const char *ack;		/* the same, in a transaction of its own */
static const char *produce; /* takes a key and a value */
static const char *value;
static long		   rate;		/* of produce, per second; 0 for one before each fetch */
static long		   idle_us;		/* to sleep after a fetch that found nothing */
static long		   enclose;		/* "before" and "fetch" share a transaction */
static bool		   feeds_count; /* "fetch" takes the number of records so far */

static double *committed_at;
static double *received_at;

static PGresult *
checked(PGconn *connection, PGresult *result)
{
	if (PQresultStatus(result) != PGRES_COMMAND_OK && PQresultStatus(result) != PGRES_TUPLES_OK)
	{
		fprintf(stderr, "%s", PQerrorMessage(connection));
		exit(1);
	}
	return result;
}

static void
prepare(PGconn *connection, const char *name, const char *sql)
{
	if (sql != NULL)
		PQclear(checked(connection, PQprepare(connection, name, sql, 0, NULL)));
}

static PGresult *
query(PGconn *connection, const char *name, const char *first, const char *second)
{
	const char *parameters[] = {first, second};

	return checked(connection, PQexecPrepared(connection, name, (first != NULL) + (second != NULL),
											  parameters, NULL, NULL, 0));
}

static void
run(PGconn *connection, const char *name, const char *first, const char *second)
{
	PQclear(query(connection, name, first, second));
}

static PGconn *
open_connection(void)
{
	PGconn *connection = PQconnectdb("");

	prepare(connection, "one", "SELECT 1");
	prepare(connection, "begin", "BEGIN");
	prepare(connection, "commit", "COMMIT");
	prepare(connection, "before", before);
	prepare(connection, "fetch", fetch);
	prepare(connection, "ack", settle != NULL ? settle : ack);
	prepare(connection, "produce", produce);
	return connection;
}

static void *
produce_steadily(void *unused)
{
	PGconn *connection = open_connection();
	double	start = now() + 0.1;

	for (long i = 0; i < records; i++)
	{
		sleep_until(start + (double) i / (double) rate);
		run(connection, "produce", "key", value);
		committed_at[i] = now();
	}
	PQfinish(connection);
	return NULL;
}

/* The distinct tokens as an array literal, or NULL if there are none. */
static char *
token_array(const PGresult *result)
{
	size_t		size = 2;
	const char *previous = "";
	char	   *array;
	char	   *end;

	for (int row = 0; row < PQntuples(result); row++)
		size += PQgetlength(result, row, TOKEN) + 1;
	end = array = malloc(size);
	for (int row = 0; row < PQntuples(result); row++)
	{
		const char *token = PQgetvalue(result, row, TOKEN);

		if (strcmp(token, previous) == 0)
			continue;
		*end = end == array ? '{' : ',';
		end = stpcpy(end + 1, token);
		previous = token;
	}
	if (end == array)
	{
		free(array);
		return NULL;
	}
	end[0] = '}';
	end[1] = '\0';
	return array;
}

static uint64_t
record_checksum(const PGresult *result, int row)
{
	uLong crc = 0;

	for (int column = KEY; column <= VALUE; column++)
		crc = crc32(crc, (const Bytef *) PQgetvalue(result, row, column),
					PQgetlength(result, row, column));
	return crc;
}

/* Returns the new count.  Time spent on checksums is added to *checking. */
static long
consume_once(PGconn *connection, long count, uint64_t *checksum, double *checking)
{
	char	  so_far[24];
	PGresult *result;
	char	 *tokens;
	double	  arrived;

	snprintf(so_far, sizeof(so_far), "%ld", count);
	if (enclose)
		run(connection, "begin", NULL, NULL);
	if (before != NULL)
		run(connection, "before", NULL, NULL);
	if (settle != NULL)
		run(connection, "begin", NULL, NULL);
	result = query(connection, "fetch", feeds_count ? so_far : NULL, NULL);
	arrived = now();

	for (int row = 0; row < PQntuples(result); row++)
	{
		if (PQgetisnull(result, row, VALUE))
			continue;
		*checksum += record_checksum(result, row);
		if (rate > 0 && count < records)
			received_at[count] = arrived;
		count++;
	}
	*checking += now() - arrived;

	tokens = token_array(result);
	if (tokens != NULL)
		run(connection, "ack", tokens, NULL);
	if (settle != NULL || enclose)
		run(connection, "commit", NULL, NULL);
	free(tokens);
	PQclear(result);
	return count;
}

static int
compare_doubles(const void *a, const void *b)
{
	return (*(const double *) a > *(const double *) b) -
		   (*(const double *) a < *(const double *) b);
}

/* At the same pace as the records, since waking an idle processor takes time. */
static double
round_trip(PGconn *connection)
{
	static double times[ROUND_TRIPS];

	for (int i = 0; i < ROUND_TRIPS; i++)
	{
		double start;

		sleep_until(now() + 1 / (double) rate);
		start = now();
		run(connection, "one", NULL, NULL);
		times[i] = now() - start;
	}
	qsort(times, ROUND_TRIPS, sizeof(double), compare_doubles);
	return times[ROUND_TRIPS / 2];
}

static void
print_latencies(PGconn *connection)
{
	for (long i = 0; i < records; i++)
		received_at[i] -= committed_at[i];
	qsort(received_at, records, sizeof(double), compare_doubles);
	printf(", \"median\": %.9f, \"p99\": %.9f, \"round_trip\": %.9f", received_at[records / 2],
		   received_at[records * 99 / 100], round_trip(connection));
}

static void
parse_options(int argc, char **argv)
{
	static const struct option options[] = {{"records", required_argument, NULL, 'n'},
											{"before", required_argument, NULL, 'b'},
											{"fetch", required_argument, NULL, 'f'},
											{"settle", required_argument, NULL, 's'},
											{"ack", required_argument, NULL, 'a'},
											{"produce", required_argument, NULL, 'p'},
											{"value", required_argument, NULL, 'v'},
											{"rate", required_argument, NULL, 'r'},
											{"idle", required_argument, NULL, 'i'},
											{"enclose", required_argument, NULL, 'e'},
											{NULL, 0, NULL, 0}};
	int						   letter;

	while ((letter = getopt_long(argc, argv, "", options, NULL)) != -1)
	{
		const char **text = letter == 'b'	? &before
							: letter == 'f' ? &fetch
							: letter == 's' ? &settle
							: letter == 'a' ? &ack
							: letter == 'p' ? &produce
							: letter == 'v' ? &value
											: NULL;
		long		*number = letter == 'n'	  ? &records
							  : letter == 'r' ? &rate
							  : letter == 'e' ? &enclose
											  : &idle_us;

		if (letter == '?')
			exit(2);
		if (text != NULL)
			*text = optarg;
		else
			*number = strtol(optarg, NULL, 10);
	}
	if (fetch == NULL || records < 1)
	{
		fprintf(stderr, "--fetch and --records are needed\n");
		exit(2);
	}
	feeds_count = strstr(fetch, "$1") != NULL;
}

int
main(int argc, char **argv)
{
	PGconn	 *connection;
	pthread_t producer;
	uint64_t  checksum = 0;
	long	  count = 0;
	long	  produced = 0;
	double	  checking = 0;
	double	  start;

	/* Or each result would fault its memory in again, for some contenders and not for others. */
	mallopt(M_MMAP_THRESHOLD, KEPT_BYTES / 2);
	mallopt(M_TRIM_THRESHOLD, KEPT_BYTES);

	parse_options(argc, argv);
	connection = open_connection();
	committed_at = calloc(records, sizeof(double));
	received_at = calloc(records, sizeof(double));
	if (rate > 0)
		pthread_create(&producer, NULL, produce_steadily, NULL);

	start = now();
	while (count < records && now() - start < TIME_LIMIT_S)
	{
		long earlier = count;

		if (produce != NULL && rate == 0 && produced == count)
		{
			run(connection, "produce", "key", value);
			produced++;
		}
		count = consume_once(connection, count, &checksum, &checking);
		if (count == earlier && idle_us > 0)
			sleep_until(now() + (double) idle_us / 1e6);
	}

	printf("{\"records\": %ld, \"checksum\": %llu, \"seconds\": %.9f", count,
		   (unsigned long long) checksum, now() - start - checking);
	if (rate > 0)
	{
		pthread_join(producer, NULL);
		print_latencies(connection);
	}
	printf("}\n");
	PQfinish(connection);
	return 0;
}
