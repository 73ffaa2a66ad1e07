/*
 * headers.c
 *	  Kafka's encoding of headers: a count, then each name and value.
 */
#include "postgres.h"

#include "batch/headers.h"
#include "batch/varint.h"

void
header_reader_open(HeaderReader *reader, Bytes headers)
{
	*reader = (HeaderReader){0};
	if (headers.len <= 0)
		return;

	reader->next = headers.data;
	reader->end = headers.data + headers.len;

	/* A header takes two bytes at least, so callers may allocate by the count. */
	if (!get_varint(&reader->next, reader->end, &reader->remaining) || reader->remaining < 0 ||
		reader->remaining > (reader->end - reader->next) / 2)
		*reader = (HeaderReader){.error = "invalid number of headers"};
}

bool
header_reader_next(HeaderReader *reader, Header *header)
{
	if (reader->remaining == 0)
	{
		if (reader->next != reader->end)
			*reader = (HeaderReader){.error = "data follows the last header"};
		return false;
	}
	if (!get_sized_bytes(&reader->next, reader->end, &header->name) ||
		bytes_is_null(header->name) || !get_sized_bytes(&reader->next, reader->end, &header->value))
	{
		*reader = (HeaderReader){.error = "invalid header name or value"};
		return false;
	}
	reader->remaining--;
	return true;
}

const char *
headers_check(Bytes headers)
{
	HeaderReader reader;
	Header		 header;

	header_reader_open(&reader, headers);
	while (header_reader_next(&reader, &header))
	{
		if (!bytes_are_utf8(header.name))
			return "header name is not UTF-8 text";
	}
	return reader.error;
}

/* Encodes "count" headers after the ones that "earlier" has yet to read. */
static Bytes
encode_after(const HeaderReader *earlier, const Header *headers, int count)
{
	int64 total = (int64) earlier->remaining + count;
	Size  earlier_size = earlier->remaining > 0 ? earlier->end - earlier->next : 0;
	Size  size = varint_size(total) + earlier_size;
	char *start;
	char *pos;

	if (total == 0)
		return (Bytes){"", 0};
	for (int i = 0; i < count; i++)
		size += sized_bytes_size(headers[i].name) + sized_bytes_size(headers[i].value);

	start = palloc(size);
	pos = put_varint(start, total);
	if (earlier_size > 0)
		memcpy(pos, earlier->next, earlier_size);
	pos += earlier_size;
	for (int i = 0; i < count; i++)
		pos = put_sized_bytes(put_sized_bytes(pos, headers[i].name), headers[i].value);
	return (Bytes){start, (int32) size};
}

Bytes
headers_encode(const Header *headers, int count)
{
	HeaderReader none = {0};

	return encode_after(&none, headers, count);
}

Bytes
headers_append(Bytes headers, const char *name, Bytes value)
{
	Header		 last = {{name, (int32) strlen(name)}, value};
	HeaderReader earlier;

	header_reader_open(&earlier, headers);
	return encode_after(&earlier, &last, 1);
}

Bytes
headers_find(Bytes headers, const char *name)
{
	Bytes		 found = NULL_BYTES;
	HeaderReader reader;
	Header		 header;

	header_reader_open(&reader, headers);
	while (header_reader_next(&reader, &header))
	{
		if (bytes_equal(header.name, (Bytes){name, (int32) strlen(name)}))
			found = header.value;
	}
	return found;
}
