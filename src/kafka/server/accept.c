/*
 * accept.c
 *	  The listening sockets.
 */
#include "postgres.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "common/ip.h"
#include "storage/fd.h"

#include "kafka/process/settings.h"
#include "kafka/server/accept.h"
#include "kafka/server/connection.h"

#define ACCEPTS_PER_TURN 64
#define ACCEPT_PAUSE_MS	 100

static List	 *listening; /* of Watch */
static Millis resume_accepting_at = NEVER;

static bool
enable_option(pgsocket socket, int level, int option)
{
	int on = 1;

	return setsockopt(socket, level, option, &on, sizeof(on)) == 0;
}

static bool
prepare_socket(pgsocket socket)
{
	return pg_set_noblock(socket) && fcntl(socket, F_SETFD, FD_CLOEXEC) == 0;
}

static void
watch_listening(uint32 events)
{
	ListCell *cell;

	foreach (cell, listening)
		events_watch(lfirst(cell), events);
}

static void
accept_connections(Watch *watch, uint32 events)
{
	for (int i = 0; i < ACCEPTS_PER_TURN; i++)
	{
		struct sockaddr_storage peer;
		socklen_t				size = sizeof(peer);
		char					host[NI_MAXHOST];
		pgsocket				socket = accept(watch->socket, (struct sockaddr *) &peer, &size);

		if (socket == PGINVALID_SOCKET)
		{
			if (errno == EWOULDBLOCK || errno == EINTR || errno == ECONNABORTED)
				return;
			ereport(LOG, (errcode_for_socket_access(),
						  errmsg("could not accept a Kafka connection: %m")));
			watch_listening(0);
			resume_accepting_at = clock_now() + ACCEPT_PAUSE_MS;
			return;
		}
		pg_getnameinfo_all(&peer, (int) size, host, sizeof(host), NULL, 0, NI_NUMERICHOST);
		if (prepare_socket(socket) && enable_option(socket, IPPROTO_TCP, TCP_NODELAY) &&
			enable_option(socket, SOL_SOCKET, SO_KEEPALIVE))
			connection_open(socket, &(SockAddr){peer, size}, host);
		else
			closesocket(socket);
	}
}

static void
check_exposure(const struct addrinfo *address)
{
	bool loopback;
	bool wildcard;

	if (address->ai_family == AF_INET)
	{
		uint32 ip = ntohl(((const struct sockaddr_in *) address->ai_addr)->sin_addr.s_addr);

		loopback = ip >> 24 == IN_LOOPBACKNET;
		wildcard = ip == INADDR_ANY;
	}
	else
	{
		const struct in6_addr *ip = &((const struct sockaddr_in6 *) address->ai_addr)->sin6_addr;

		loopback = IN6_IS_ADDR_LOOPBACK(ip);
		wildcard = IN6_IS_ADDR_UNSPECIFIED(ip);
	}
	if (!loopback && kafka_settings.tls == TLS_OFF)
		ereport(ERROR,
				(errcode(ERRCODE_CONFIG_FILE_ERROR),
				 errmsg("cannot accept Kafka clients on \"%s\" without TLS", kafka_settings.listen),
				 errhint("Set pg_topics.kafka_tls to \"on\", or to \"insecure\" on a "
						 "network that you trust.")));
	if (wildcard && kafka_settings.advertise[0] == '\0')
		ereport(ERROR,
				(errcode(ERRCODE_CONFIG_FILE_ERROR),
				 errmsg("cannot tell Kafka clients to connect to \"%s\"", kafka_settings.listen),
				 errhint("Set pg_topics.kafka_advertise to an address that they can reach.")));
}

static void
listen_on(const struct addrinfo *address)
{
	pgsocket fd = socket(address->ai_family, SOCK_STREAM, 0);
	Watch	*watch;

	if (fd == PGINVALID_SOCKET || !prepare_socket(fd) ||
		!enable_option(fd, SOL_SOCKET, SO_REUSEADDR) ||
		(address->ai_family == AF_INET6 && !enable_option(fd, IPPROTO_IPV6, IPV6_V6ONLY)) ||
		bind(fd, address->ai_addr, address->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0)
	{
		ereport(LOG, (errcode_for_socket_access(),
					  errmsg("could not bind an address of \"%s\": %m", kafka_settings.listen)));
		if (fd != PGINVALID_SOCKET)
			closesocket(fd);
		return;
	}
	watch = palloc(sizeof(Watch));
	*watch = (Watch){fd, accept_connections};
	listening = lappend(listening, watch);
}

void
accept_start(void)
{
	Address			 address = kafka_listen_address();
	struct addrinfo	 hints = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
	struct addrinfo *found;
	int				 failure = getaddrinfo(strcmp(address.host, "*") == 0 ? NULL : address.host,
							  psprintf("%d", address.port), &hints, &found);

	if (failure != 0)
		ereport(ERROR, (errcode(ERRCODE_CONFIG_FILE_ERROR),
						errmsg("could not resolve \"%s\" in pg_topics.kafka_listen: %s",
							   address.host, gai_strerror(failure))));
	for (const struct addrinfo *each = found; each != NULL; each = each->ai_next)
		check_exposure(each);
	for (const struct addrinfo *each = found; each != NULL; each = each->ai_next)
		listen_on(each);
	freeaddrinfo(found);
	if (listening == NIL)
		ereport(ERROR,
				(errcode(ERRCODE_CONFIG_FILE_ERROR),
				 errmsg("could not listen for Kafka clients on \"%s\"", kafka_settings.listen),
				 errhint("Is another broker running? If so, change pg_topics.kafka_listen.")));
	watch_listening(WL_SOCKET_READABLE);
}

void
reserve_descriptors(void)
{
	rlim_t		  reserved = max_safe_fds + 64;
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
		elog(ERROR, "could not get the limit on open files: %m");
	limit.rlim_cur = Max(limit.rlim_cur, reserved + kafka_settings.max_connections);
	limit.rlim_cur = Min(limit.rlim_cur, limit.rlim_max);
	if (setrlimit(RLIMIT_NOFILE, &limit) != 0)
		elog(ERROR, "could not raise the limit on open files: %m");
	if (limit.rlim_cur >= reserved + kafka_settings.max_connections)
		return;
	kafka_settings.max_connections =
		limit.rlim_cur > reserved + 32 ? (int) (limit.rlim_cur - reserved) : 32;
	ereport(WARNING, (errmsg("the limit on open files allows only %d Kafka connections",
							 kafka_settings.max_connections),
					  errhint("Raise the hard limit (ulimit -Hn) of the server.")));
}

Millis
accept_resume(void)
{
	if (clock_now() >= resume_accepting_at)
	{
		watch_listening(WL_SOCKET_READABLE);
		resume_accepting_at = NEVER;
	}
	return resume_accepting_at;
}
