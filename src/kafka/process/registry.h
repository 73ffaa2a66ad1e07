/*
 * registry.h
 *	  What other processes can know of the listener's connections.
 *
 * Each connection has an entry in shared memory, at the index of its slot.  Only
 * the listener writes there, except that anyone may ask for a connection's end.
 */
#ifndef TOPICS_KAFKA_REGISTRY_H
#define TOPICS_KAFKA_REGISTRY_H

#include "datatype/timestamp.h"
#include "libpq/pqcomm.h"

#include "util/bytes.h"

#define SHOWN_CLIENT_ID_BYTES 128

typedef struct ConnectionStatus
{
	int64		number; /* 0 for a free entry; not used again while the server runs */
	SockAddr	address;
	bool		tls;
	TimestampTz opened_at;
	Oid			role; /* InvalidOid until it has logged in */
	char		method[16];
	int64		bytes_received;
	int64		bytes_sent;
	int64		requests;
	int16		last_key;
	TimestampTz last_request_at;
	int16		client_id_len;
	char		client_id[SHOWN_CLIENT_ID_BYTES]; /* as it was sent, so perhaps not text */
} ConnectionStatus;

/* In the postmaster: asks for the shared memory. */
extern void registry_init(void);

/* In the listener.  The entries are emptied when it exits. */
extern void registry_start(void);
extern void registry_open(int slot, const SockAddr *address, bool tls);
extern void registry_close(int slot);
extern void registry_note_login(int slot, Oid role, const char *method);
extern void registry_note_request(int slot, Bytes frame);
extern void registry_note_bytes(int slot, int64 received, int64 sent);

/* Whether any connection has been asked to end since the last call. */
extern bool registry_take_terminations(void);
extern bool registry_is_terminated(int slot);

/* In any process.  Entries from this index on are free; it is 0 without a listener. */
extern int registry_size(void);

/* Returns false if the entry is free. */
extern bool registry_read(int slot, ConnectionStatus *status);

/* Has the listener close the connection, unless it has since closed or logged in. */
extern bool registry_terminate(int slot, const ConnectionStatus *seen);

#endif
