/*
 * settings.h
 *	  The listener's settings.
 */
#ifndef TOPICS_KAFKA_SETTINGS_H
#define TOPICS_KAFKA_SETTINGS_H

#define MAX_KAFKA_WORKERS 32

typedef enum TlsMode
{
	TLS_OFF, /* on loopback only */
	TLS_ON,
	TLS_INSECURE /* off, on any address */
} TlsMode;

typedef struct KafkaSettings
{
	char *database;
	char *listen;
	char *advertise;
	char *anonymous_role;
	int	  tls; /* a TlsMode */
	int	  auto_create_partitions;
	int	  workers;
	int	  max_connections;
	int	  max_request_bytes;
	int	  max_buffer_megabytes;
	int	  idle_timeout_ms;
	int	  initial_rebalance_delay_ms;
	int	  consumer_session_timeout_ms;
	int	  consumer_heartbeat_interval_ms;
	int	  max_transaction_timeout_ms;
} KafkaSettings;

extern KafkaSettings kafka_settings;

typedef struct Address
{
	char host[256];
	int	 port;
} Address;

/* Takes "host:port" or "[IPv6 address]:port". */
extern bool parse_address(const char *text, Address *address);

extern Address kafka_listen_address(void);
extern Address kafka_advertised_address(void);

extern void kafka_define_settings(void);

#endif
