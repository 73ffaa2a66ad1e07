/*
 * scram.c
 *	  The server's side of SCRAM-SHA-256 (RFC 5802 and 7677).
 *
 * PostgreSQL's own exchange will not do: it takes the user's name from
 * elsewhere, and rejects the nonce that librdkafka before 2.6.1 sends back.
 */
#include "postgres.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "common/scram-common.h"
#include "libpq/scram.h"

#include "compat.h"
#include "kafka/auth/scram.h"

#define NONCE_BYTES 18

static char *
to_base64(const void *bytes, size_t size)
{
	unsigned char *text = palloc((size + 2) / 3 * 4 + 1);

	EVP_EncodeBlock(text, bytes, (int) size);
	return (char *) text;
}

static void
sign(const void *key, const char *text, uint8 *signature)
{
	if (HMAC(EVP_sha256(), key, SCRAM_KEY_BYTES, (const uint8 *) text, strlen(text), signature,
			 NULL) == NULL)
		elog(ERROR, "could not compute an HMAC");
}

/* Returns the value of "name=value" and moves past its comma; NULL if that is not next. */
static char *
take_attribute(const char **rest, char name)
{
	const char *value;
	size_t		length;

	if ((*rest)[0] != name || (*rest)[1] != '=')
		return NULL;
	value = *rest + 2;
	length = strcspn(value, ",");
	*rest = value + length + (value[length] == ',');
	return pnstrdup(value, length);
}

static bool
unescape_name(char *name)
{
	const char *from = name;

	while (*from != '\0')
	{
		if (*from != '=')
			*name++ = *from++;
		else if (strncmp(from, "=2C", 3) == 0 || strncmp(from, "=3D", 3) == 0)
		{
			*name++ = from[1] == '2' ? ',' : '=';
			from += 3;
		}
		else
			return false;
	}
	*name = '\0';
	return true;
}

bool
scram_read_first(Scram *scram, const char *message)
{
	const char *rest;
	const char *acting_as;

	/* Kafka has no channel binding. */
	if (strncmp(message, "n,", 2) != 0 && strncmp(message, "y,", 2) != 0)
		return false;
	rest = message + 2;
	acting_as = take_attribute(&rest, 'a');
	if (acting_as == NULL && *rest++ != ',')
		return false;
	scram->binding_header = pnstrdup(message, rest - message);
	scram->transcript = pstrdup(rest);
	scram->user = take_attribute(&rest, 'n');
	scram->client_nonce = take_attribute(&rest, 'r');
	return scram->user != NULL && scram->client_nonce != NULL &&
		   (acting_as == NULL || strcmp(acting_as, scram->user) == 0) && unescape_name(scram->user);
}

char *
scram_challenge(Scram *scram, const char *secret, const char *mock)
{
	uint8 random[NONCE_BYTES];
	int	  iterations;
	char *salt;
	char *challenge;

	scram->has_secret =
		secret != NULL &&
		parse_scram_secret_compat(secret, &iterations, &salt, scram->stored_key, scram->server_key);
	if (!pg_strong_random(random, sizeof(random)))
		elog(ERROR, "could not generate a nonce");
	scram->nonce = psprintf("%s%s", scram->client_nonce, to_base64(random, sizeof(random)));
	challenge = psprintf("r=%s,%s", scram->nonce,
						 scram->has_secret ? psprintf("s=%s,i=%d", salt, iterations) : mock);
	scram->transcript = psprintf("%s,%s", scram->transcript, challenge);
	return challenge;
}

static bool
nonce_matches(const Scram *scram, const char *nonce)
{
	/* librdkafka before 2.6.1 repeats the client's nonce in front of the combined one. */
	return strcmp(nonce, scram->nonce) == 0 ||
		   strcmp(nonce, psprintf("%s%s", scram->client_nonce, scram->nonce)) == 0;
}

char *
scram_verify(Scram *scram, const char *message)
{
	const char *rest = message;
	const char *binding = take_attribute(&rest, 'c');
	const char *nonce = take_attribute(&rest, 'r');
	const char *last_comma = strrchr(message, ',');
	const char *proof;
	const char *transcript;
	uint8		client_key[SCRAM_KEY_BYTES + 1]; /* base64's padding decodes to a byte */
	uint8		signature[SCRAM_KEY_BYTES];
	uint8		stored_key[SCRAM_KEY_BYTES];

	if (binding == NULL || nonce == NULL || last_comma == NULL)
		return NULL;
	rest = last_comma + 1;
	proof = take_attribute(&rest, 'p');
	if (proof == NULL || strlen(proof) != sizeof(client_key) / 3 * 4 ||
		EVP_DecodeBlock(client_key, (const uint8 *) proof, (int) strlen(proof)) !=
			sizeof(client_key) ||
		strcmp(binding, to_base64(scram->binding_header, strlen(scram->binding_header))) != 0 ||
		!nonce_matches(scram, nonce))
		return NULL;

	transcript = psprintf("%s,%s", scram->transcript, pnstrdup(message, last_comma - message));
	sign(scram->stored_key, transcript, signature);
	for (int i = 0; i < SCRAM_KEY_BYTES; i++)
		client_key[i] ^= signature[i];
	if (SHA256(client_key, SCRAM_KEY_BYTES, stored_key) == NULL ||
		CRYPTO_memcmp(stored_key, scram->stored_key, SCRAM_KEY_BYTES) != 0 || !scram->has_secret)
		return NULL;

	sign(scram->server_key, transcript, signature);
	return psprintf("v=%s", to_base64(signature, sizeof(signature)));
}
