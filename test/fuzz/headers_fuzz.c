/*
 * headers_fuzz.c
 *	  A record's encoded headers, and the test for UTF-8.
 *
 * Sources: src/batch/headers.c src/util/bytes.c
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "batch/headers.h"

#include "fuzz.h"

void
fuzz_prepare(void)
{
	static const Header samples[] = {
		{{"trace-id", 8}, {"4bf92f35", 8}},
		{{"", 0}, {NULL, -1}},
		{{"gr\xc3\xbc\xc3\x9f", 6}, {"\0\xff\xfe\x80", 4}},
		{{"trace-id", 8}, {"", 0}},
	};

	for (size_t count = 0; count <= lengthof(samples); count++)
		fuzz_add_seed(headers_encode(samples, (int) count));
}

static Header *
read_all(Bytes encoded, int *count)
{
	HeaderReader reader;
	Header		*headers;

	header_reader_open(&reader, encoded);
	headers = palloc(sizeof(Header) * (reader.remaining + 1));
	for (*count = 0; header_reader_next(&reader, &headers[*count]); (*count)++)
		;
	FUZZ_CHECK(reader.error == NULL);
	return headers;
}

static void
check_encodes(Bytes encoded, const Header *expected, int expected_count)
{
	int		count;
	Header *headers = read_all(encoded, &count);

	FUZZ_CHECK(headers_check(encoded) == NULL && count == expected_count);
	for (int i = 0; i < count; i++)
		FUZZ_CHECK(same_bytes(headers[i].name, expected[i].name) &&
				   same_bytes(headers[i].value, expected[i].value));
}

void
fuzz_one(Bytes input)
{
	Header *headers;
	int		count;

	FUZZ_CHECK(bytes_are_utf8(input) ==
			   (pg_encoding_verifymbstr(PG_UTF8, input.data, input.len) == input.len));
	if (headers_check(input) != NULL)
		return;

	headers = read_all(input, &count);
	check_encodes(headers_encode(headers, count), headers, count);

	headers[count] = (Header){{"last", 4}, input};
	check_encodes(headers_append(input, "last", input), headers, count + 1);
}
