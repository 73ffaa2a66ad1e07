/*
 * client.c
 *	  Producers and consumers on librdkafka, for any broker.  Prints its figures as JSON.
 *
 * Each value starts with a Stamp, from which a consumer checks the order of
 * each producer's records and the rest of the bytes.  Before the clock starts,
 * each producer sends one record to each partition, and each group reads those.
 * Then it prints "ready", and waits for a line or the end of its input.
 */
#include <getopt.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include <librdkafka/rdkafka.h>

#include "../clock.h"

#define MAX_CLIENTS		  64
#define NOISE_BYTES		  (1 << 20)
#define QUEUE_KILOBYTES	  32768 /* of all producers together; the Java client's default */
#define PATIENCE_MS		  30000
#define BACKLOG_PATIENCES 5 /* a backlog may have to come from the disk */
#define POLL_MS			  5
#define CLOCK_EVERY		  64

typedef struct Stamp
{
	double	 due; /* when the record was to be sent */
	uint32_t producer;
	uint32_t sequence; /* within its partition */
} Stamp;

typedef struct Client
{
	pthread_t		  thread;
	int				  number;
	rd_kafka_t		 *kafka;
	rd_kafka_topic_t *topic;
	long			  records;
	double			  finished;
	double			  cpu_seconds;	   /* of its own thread, without librdkafka's */
	double			  all_cpu_seconds; /* of the process, when it finished */

	/* A consumer's place in each partition. */
	int64_t	 *offsets;
	int64_t	 *timestamps;
	uint32_t *sequences; /* for each producer */
} Client;

static const char *address;
static const char *topic_name;
static const char *text_path; /* of what to cut values from; without it they are random */
static int		   partitions = 1;
static int		   size = 100;
static int		   nproducers;
static int		   ngroups;
static double	   seconds;
static double	   rate;	  /* of all producers together; 0 is as fast as they can */
static bool		   latency;	  /* send each record at once, and time its delivery */
static bool		   unstamped; /* a single producer of another kind wrote the backlog */

static char				 noise[2 * NOISE_BYTES];
static pthread_barrier_t ready;
static double			 started;
static double			 cpu_at_start;
static double			 first_record_after;
static atomic_long		 total = -1; /* the records in the topic, once that is known */
static double			*delays;
static long				 ndelays;

static _Noreturn void
fail(const char *what, const char *detail)
{
	fprintf(stderr, "%s: %s\n", what, detail);
	_Exit(1);
}

static void
check(rd_kafka_resp_err_t error, const char *what)
{
	if (error != RD_KAFKA_RESP_ERR_NO_ERROR)
		fail(what, rd_kafka_err2str(error));
}

static void *
zeroed(size_t count, size_t each)
{
	void *memory = calloc(count, each);

	if (memory == NULL)
		fail("calloc", "out of memory");
	return memory;
}

static const char *
filler(const Stamp *stamp, int partition)
{
	return noise +
		   (stamp->sequence * 1031 + stamp->producer * 8191 + partition * 257) % NOISE_BYTES;
}

static void
set(rd_kafka_conf_t *conf, const char *name, const char *value)
{
	char problem[256];

	if (rd_kafka_conf_set(conf, name, value, problem, sizeof(problem)) != RD_KAFKA_CONF_OK)
		fail(name, problem);
}

/* Returns once the broker has named the topic's leaders. */
static void
connect_client(Client *client, rd_kafka_type_t type, rd_kafka_conf_t *conf)
{
	const struct rd_kafka_metadata *metadata;
	char							problem[256];

	set(conf, "bootstrap.servers", address);
	set(conf, "socket.nagle.disable", "true");
	set(conf, "enable.sparse.connections", "false");
	set(conf, "topic.metadata.refresh.fast.interval.ms", "10");
	client->kafka = rd_kafka_new(type, conf, problem, sizeof(problem));
	if (client->kafka == NULL)
		fail("rd_kafka_new", problem);
	client->topic = rd_kafka_topic_new(client->kafka, topic_name, NULL);
	check(rd_kafka_metadata(client->kafka, 0, client->topic, &metadata, PATIENCE_MS), "metadata");
	rd_kafka_metadata_destroy(metadata);
}

static void
start_together(Client *client)
{
	if (pthread_barrier_wait(&ready) != 0)
	{
		puts("ready");
		fflush(stdout);
		getchar();
		started = now();
		cpu_at_start = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
	}
	pthread_barrier_wait(&ready);
	client->cpu_seconds = -seconds_on(CLOCK_THREAD_CPUTIME_ID);
}

static void
finish(Client *client)
{
	client->finished = now();
	client->cpu_seconds += seconds_on(CLOCK_THREAD_CPUTIME_ID);
	client->all_cpu_seconds = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu_at_start;
}

static void
on_delivery(rd_kafka_t *kafka, const rd_kafka_message_t *message, void *unused)
{
	check(message->err, "delivery");
}

static void
send_record(Client *client, char *value, double due)
{
	int	  partition = (int) ((client->records + client->number) % partitions);
	Stamp stamp = {due, client->number, client->records / partitions};

	memcpy(value, &stamp, sizeof(stamp));
	memcpy(value + sizeof(stamp), filler(&stamp, partition), size - sizeof(stamp));
	if (rd_kafka_produce(client->topic, partition, RD_KAFKA_MSG_F_COPY | RD_KAFKA_MSG_F_BLOCK,
						 value, size, NULL, 0, NULL) != 0)
		check(rd_kafka_last_error(), "produce");
	client->records++;
}

/* With a longer timeout, rd_kafka_flush() looks only every 10 ms. */
static void
await_acknowledgements(Client *client)
{
	while (rd_kafka_flush(client->kafka, 1) == RD_KAFKA_RESP_ERR__TIMED_OUT)
		;
}

static void *
produce(void *argument)
{
	Client			*client = argument;
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	char			*value = zeroed(size, 1);
	char			 kilobytes[16];

	snprintf(kilobytes, sizeof(kilobytes), "%d", QUEUE_KILOBYTES / nproducers);
	set(conf, "queue.buffering.max.kbytes", kilobytes);
	set(conf, "acks", "all");
	set(conf, "retry.backoff.ms", "10");
	set(conf, "max.in.flight", "5");
	set(conf, "delivery.report.only.error", "true");
	if (latency)
		set(conf, "linger.ms", "0");
	rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
	connect_client(client, RD_KAFKA_PRODUCER, conf);
	while (client->records < partitions)
		send_record(client, value, 0);
	await_acknowledgements(client);

	start_together(client);
	for (long n = 0; n % CLOCK_EVERY != 0 || now() < started + seconds; n++)
	{
		double due = rate > 0 ? started + (double) (n * nproducers + client->number) / rate : 0;

		if (due >= started + seconds)
			break;
		if (rate > 0 && (latency || n % CLOCK_EVERY == 0) && due > now())
			sleep_until(due);
		send_record(client, value, due);
	}
	await_acknowledgements(client);
	finish(client);
	free(value);
	return NULL;
}

static void
check_record(Client *client, const rd_kafka_message_t *message)
{
	int	  partition = message->partition;
	Stamp stamp;

	check(message->err, "consume");
	if (partition >= partitions || message->offset != client->offsets[partition]++)
		fail("consume", "an offset is missing or repeated");
	if (message->len != (size_t) size)
		fail("consume", "a value has the wrong size");
	if (unstamped)
	{
		int64_t timestamp = rd_kafka_message_timestamp(message, NULL);

		if (timestamp < client->timestamps[partition])
			fail("consume", "a record is older than the one before it");
		client->timestamps[partition] = timestamp;
		return;
	}
	memcpy(&stamp, message->payload, sizeof(stamp));
	if (stamp.producer >= MAX_CLIENTS ||
		stamp.sequence != client->sequences[partition * MAX_CLIENTS + stamp.producer]++)
		fail("consume", "a producer's records are missing, repeated or out of order");
	if (memcmp((char *) message->payload + sizeof(stamp), filler(&stamp, partition),
			   size - sizeof(stamp)) != 0)
		fail("consume", "a value has changed");
	if (latency && client->number == 0 && stamp.due > 0)
		delays[ndelays++] = now() - stamp.due;
}

static void
poll_once(Client *client)
{
	rd_kafka_message_t *message = rd_kafka_consumer_poll(client->kafka, POLL_MS);

	if (message == NULL)
		return;
	check_record(client, message);
	rd_kafka_message_destroy(message);
	client->records++;
}

static void
join_group(Client *client)
{
	rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
	double							 joined = now();

	rd_kafka_topic_partition_list_add(topics, topic_name, RD_KAFKA_PARTITION_UA);
	check(rd_kafka_subscribe(client->kafka, topics), "subscribe");
	rd_kafka_topic_partition_list_destroy(topics);
	while (client->records == 0)
		poll_once(client);
	if (client->number == 0)
		first_record_after = now() - joined;
}

static void
assign_all(Client *client)
{
	rd_kafka_topic_partition_list_t *all = rd_kafka_topic_partition_list_new(partitions);

	for (int partition = 0; partition < partitions; partition++)
		rd_kafka_topic_partition_list_add(all, topic_name, partition)->offset = 0;
	check(rd_kafka_assign(client->kafka, all), "assign");
	rd_kafka_topic_partition_list_destroy(all);
}

static void
check_nothing_more(Client *client)
{
	rd_kafka_topic_partition_list_t *ends = rd_kafka_topic_partition_list_new(partitions);

	for (int partition = 0; partition < partitions; partition++)
		rd_kafka_topic_partition_list_add(ends, topic_name, partition)->offset =
			RD_KAFKA_OFFSET_END;
	check(rd_kafka_offsets_for_times(client->kafka, ends, PATIENCE_MS), "end offsets");
	for (int i = 0; i < ends->cnt; i++)
		if (ends->elems[i].offset != client->offsets[ends->elems[i].partition])
			fail("consume", "a partition holds more records than were sent");
	rd_kafka_topic_partition_list_destroy(ends);
}

/* The only member of a new group or, without --groups, a reader of the whole backlog. */
static void *
consume(void *argument)
{
	Client			*client = argument;
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	char			 group[300];

	client->offsets = zeroed(partitions, sizeof(int64_t));
	client->timestamps = zeroed(partitions, sizeof(int64_t));
	client->sequences = zeroed((size_t) partitions * MAX_CLIENTS, sizeof(uint32_t));
	snprintf(group, sizeof(group), "%s-%d", topic_name, client->number);
	set(conf, "group.id", group);
	set(conf, "auto.offset.reset", "earliest");
	/* With a full queue, librdkafka stops fetching for a second. */
	set(conf, "queued.min.messages", "10000000");
	set(conf, "queued.max.messages.kbytes", "2097151");
	/* A partition that starts late, or the request for the end offsets, waits this long. */
	set(conf, "fetch.wait.max.ms", "20");
	connect_client(client, RD_KAFKA_CONSUMER, conf);

	if (ngroups > 0)
		join_group(client);
	while (client->records < (long) nproducers * partitions)
		poll_once(client);
	start_together(client);
	if (ngroups == 0)
		assign_all(client);
	while (total < 0 || client->records < total)
		poll_once(client);
	finish(client);
	check_nothing_more(client);
	return NULL;
}

static void
parse_options(int argc, char **argv)
{
	static const struct option options[] = {{"address", 1, NULL, 'a'},
											{"topic", 1, NULL, 't'},
											{"partitions", 1, NULL, 'k'},
											{"size", 1, NULL, 's'},
											{"producers", 1, NULL, 'p'},
											{"groups", 1, NULL, 'g'},
											{"seconds", 1, NULL, 'd'},
											{"rate", 1, NULL, 'r'},
											{"backlog", 1, NULL, 'b'},
											{"latency", 1, NULL, 'l'},
											{"unstamped", 1, NULL, 'u'},
											{"text", 1, NULL, 'x'},
											{0}};
	int						   option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1)
	{
		double number = option == '?' ? 0 : strtod(optarg, NULL);

		switch (option)
		{
			case 'a':
				address = optarg;
				break;
			case 't':
				topic_name = optarg;
				break;
			case 'x':
				text_path = optarg;
				break;
			case 'k':
				partitions = (int) number;
				break;
			case 's':
				size = (int) number;
				break;
			case 'p':
				nproducers = (int) number;
				break;
			case 'g':
				ngroups = (int) number;
				break;
			case 'd':
				seconds = number;
				break;
			case 'r':
				rate = number;
				break;
			case 'b':
				total = (long) number;
				break;
			case 'l':
				latency = number != 0;
				break;
			case 'u':
				unstamped = number != 0;
				break;
			default:
				fail("options", "there is no such option");
		}
	}
	if (address == NULL || topic_name == NULL || (nproducers > 0) == (total >= 0))
		fail("options", "give --address, --topic, and either --producers or --backlog");
	if (partitions < 1 || size < (int) sizeof(Stamp) || size > NOISE_BYTES ||
		nproducers > MAX_CLIENTS || ngroups > MAX_CLIENTS || (latency && rate <= 0))
		fail("options", "a number is out of range");
}

static void
fill_noise(void)
{
	uint64_t state = 1;
	FILE	*text;

	for (size_t i = 0; i < sizeof(noise); i++)
	{
		state = state * 6364136223846793005U + 1442695040888963407U;
		noise[i] = (char) (state >> 56);
	}
	if (text_path == NULL)
		return;
	text = fopen(text_path, "r");
	if (text == NULL || fread(noise, sizeof(noise), 1, text) != 1)
		fail(text_path, "it must have 2 MB to read");
	fclose(text);
}

static void
launch(Client *clients, int count, void *(*run)(void *) )
{
	for (int i = 0; i < count; i++)
	{
		clients[i].number = i;
		if (pthread_create(&clients[i].thread, NULL, run, &clients[i]) != 0)
			fail("pthread_create", "no more threads");
	}
}

/* Returns their records, and raises the times in *most to the greatest of theirs. */
static long
await_clients(Client *clients, int count, Client *most)
{
	long records = 0;

	for (int i = 0; i < count; i++)
	{
		pthread_join(clients[i].thread, NULL);
		records += clients[i].records;
		most->finished = MAX(most->finished, clients[i].finished);
		most->cpu_seconds = MAX(most->cpu_seconds, clients[i].cpu_seconds);
		most->all_cpu_seconds = MAX(most->all_cpu_seconds, clients[i].all_cpu_seconds);
	}
	return records;
}

static int
compare_doubles(const void *a, const void *b)
{
	return (*(const double *) a > *(const double *) b) -
		   (*(const double *) a < *(const double *) b);
}

int
main(int argc, char **argv)
{
	static Client producers[MAX_CLIENTS];
	static Client consumers[MAX_CLIENTS];
	Client		  most = {0};
	int			  nconsumers;

	parse_options(argc, argv);
	alarm((unsigned) seconds + (nproducers > 0 ? 1 : BACKLOG_PATIENCES) * PATIENCE_MS / 1000);
	fill_noise();
	if (latency)
		delays = zeroed((size_t) (rate * seconds) + MAX_CLIENTS, sizeof(double));
	nconsumers = ngroups == 0 && nproducers == 0 ? 1 : ngroups;

	pthread_barrier_init(&ready, NULL, nproducers + nconsumers);
	launch(producers, nproducers, produce);
	launch(consumers, nconsumers, consume);
	if (nproducers > 0)
		total = await_clients(producers, nproducers, &most);
	await_clients(consumers, nconsumers, &most);

	printf("{\"stored\": %ld, \"timed\": %ld, \"seconds\": %f, \"first record\": %f", (long) total,
		   total - (long) nproducers * partitions, most.finished - started, first_record_after);
	printf(", \"client cpu seconds\": %f, \"thread cpu seconds\": %f", most.all_cpu_seconds,
		   most.cpu_seconds);
	if (ndelays > 0)
	{
		qsort(delays, ndelays, sizeof(double), compare_doubles);
		printf(", \"p50\": %f, \"p99\": %f", delays[ndelays / 2], delays[ndelays * 99 / 100]);
	}
	printf("}\n");
	fflush(stdout);

	/* Closing the clients in good order would take longer than some runs. */
	_Exit(0);
}
