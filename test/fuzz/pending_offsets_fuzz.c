/*
 * pending_offsets_fuzz.c
 *	  The offsets that are packed into the row of a transactional id.
 *
 * Sources: src/group/pending_offsets.c
 */
#include "postgres.h"

#include "group/pending_offsets.h"

#include "fuzz.h"

static Bytes
packed_form(const PendingOffset *offset)
{
	return (Bytes){(const char *) offset, pending_offset_size(offset)};
}

void
fuzz_prepare(void)
{
	fuzz_add_seed(packed_form(pending_offset_new(1, 2, 3, -1, (Bytes){"metadata", 8})));
	fuzz_add_seed(packed_form(pending_offset_new(1, 0, PG_INT64_MAX, 4, (Bytes){NULL, -1})));
}

/* Each offset packs to exactly the bytes that it was read from. */
void
fuzz_one(Bytes input)
{
	Bytes		   rest = input;
	PendingOffset *offset;

	while ((offset = pending_offset_read(&rest)) != NULL)
	{
		FUZZ_CHECK(rest.len >= 0 && offset->partition >= 0);
		FUZZ_CHECK(same_bytes(packed_form(offset), (Bytes){input.data, input.len - rest.len}));
		input = rest;
	}
}
