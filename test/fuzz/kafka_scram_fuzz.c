/*
 * kafka_scram_fuzz.c
 *	  A client's two SCRAM messages, with a zero byte between them.
 *
 * Sources: src/kafka/auth/scram.c
 * Libraries: -lcrypto
 */
#include "postgres.h"

#include "kafka/auth/scram.h"

#include "fuzz.h"

void
fuzz_prepare(void)
{
	static const char exchange[] = "n,,n=a=2Cb,r=x\0c=biws,r=xy,"
								   "p=AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";

	fuzz_add_seed((Bytes){exchange, sizeof(exchange) - 1});
}

void
fuzz_one(Bytes input)
{
	const char *first = pnstrdup(input.data, input.len);
	size_t		used = Min(strlen(first) + 1, (size_t) input.len);
	Scram		scram = {0};

	if (!scram_read_first(&scram, first))
		return;
	scram_challenge(&scram, NULL, "s=AAAA,i=4096");

	/* A nonce that the input can guess, and a key that it cannot. */
	scram.nonce = "xy";
	scram.has_secret = true;
	FUZZ_CHECK(scram_verify(&scram, pnstrdup(input.data + used, input.len - used)) == NULL);
}
