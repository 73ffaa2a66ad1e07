/*
 * tls.h
 *	  TLS on non-blocking sockets, with the server's certificate and settings.
 */
#ifndef TOPICS_KAFKA_TLS_H
#define TOPICS_KAFKA_TLS_H

typedef struct ssl_st TlsSession;

/* Reports a failure at "elevel", and then keeps the certificate that it had. */
extern void tls_load_certificate(int elevel, bool at_start);

/* Returns NULL if there is no memory. */
extern TlsSession *tls_open(pgsocket socket);
extern void		   tls_close(TlsSession *session);

/* Like recv and send.  The handshake takes place within the first reads. */
extern ssize_t tls_read(TlsSession *session, char *buffer, int size);
extern ssize_t tls_write(TlsSession *session, const char *buffer, int size);

extern bool tls_has_input(TlsSession *session);
extern bool tls_wants_to_write(TlsSession *session);

/*
 * Returns false if the client has shown no certificate.  Otherwise that has been
 * verified, and its names are as pg_hba.conf's "clientname" defines them.
 */
extern bool tls_peer_names(TlsSession *session, const char **common_name, const char **subject);

/* Why the last read or write failed with EPROTO. */
extern const char *tls_last_error(void);

#endif
