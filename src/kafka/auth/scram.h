/*
 * scram.h
 *	  The server's side of SCRAM-SHA-256 (RFC 5802 and 7677).
 */
#ifndef TOPICS_KAFKA_SCRAM_H
#define TOPICS_KAFKA_SCRAM_H

#define SCRAM_KEY_BYTES 32

typedef struct Scram
{
	char *user;
	char *binding_header;
	char *client_nonce;
	char *nonce;
	char *transcript;
	bool  has_secret;
	uint8 stored_key[SCRAM_KEY_BYTES];
	uint8 server_key[SCRAM_KEY_BYTES];
} Scram;

/* Returns false if the message is malformed; otherwise scram->user is set. */
extern bool scram_read_first(Scram *scram, const char *message);

/*
 * Returns the server's first message.  "secret" is the role's stored password.
 * If that is missing or not SCRAM's, the challenge has the salt and iterations
 * in "mock" instead, and scram_verify fails.
 */
extern char *scram_challenge(Scram *scram, const char *secret, const char *mock);

/* Returns the server's last message, or NULL if the proof is not right. */
extern char *scram_verify(Scram *scram, const char *message);

#endif
