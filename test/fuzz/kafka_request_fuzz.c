/*
 * kafka_request_fuzz.c
 *	  A Kafka request of any API in messages.def, and each struct there on its own.
 *
 * Sources: src/kafka/protocol/wire.c src/kafka/protocol/protocol.c src/util/bytes.c
 */
#include "postgres.h"

#include "kafka/protocol/protocol.h"

#include "fuzz.h"

/* No element's struct is larger, and each takes at least a byte of input. */
#define MAX_MEMORY_PER_BYTE 256

#define SAMPLE_BOOL		  true
#define SAMPLE_INT8		  1
#define SAMPLE_INT16	  2
#define SAMPLE_UINT16	  40000
#define SAMPLE_INT32	  3
#define SAMPLE_INT64	  4
#define SAMPLE_FLOAT64	  0.5
#define SAMPLE_UUID		  ((KafkaUuid){{5}})
#define SAMPLE_STRING	  "orders"
#define SAMPLE_RAW_STRING ((Bytes){"raw", 3})
#define SAMPLE_BYTES	  ((Bytes){"bytes", 5})

typedef struct Shape
{
	WireLayout layout;
	Size	   size;
	void (*fill)(void *message);
} Shape;

/* For each struct, a function that gives every field a value and every array two elements. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names. */
/* clang-format off */
#define STRUCT(name) static void fill_##name(void *message) { name *self = message;
#define FIELD(type, name, ...) self->name = SAMPLE_##type;
#define ARRAY(part, name, ...) \
	wire_allocate(self->name, 2); wire_foreach (part, item, self->name) fill_##part(item);
#define NESTED(part, name, ...) fill_##part(self->name = palloc0(sizeof(part)));
#define END(name) (void) self; }
#include "kafka/protocol/messages.def"

static const Shape shapes[] = {
#define STRUCT(name) {name##_layout, sizeof(name), fill_##name},
#define FIELD(...)
#define ARRAY(...)
#define NESTED(...)
#define END(name)
#include "kafka/protocol/messages.def"
};
/* clang-format on */
/* NOLINTEND(bugprone-macro-parentheses) */

static void *
sample(WireLayout layout)
{
	const Shape *shape = shapes;
	void		*message;

	while (shape->layout != layout)
		shape++;
	shape->fill(message = palloc0(shape->size));
	return message;
}

/* What is written reads back whole, and as the same. */
static void
check_round_trip(WireLayout layout, Size size, const void *message, int16 version, bool flexible)
{
	StringInfoData first;
	StringInfoData second;
	WireReader	   reader = {.version = version, .flexible = flexible};
	void		  *copy = palloc0(size);

	initStringInfo(&first);
	initStringInfo(&second);
	wire_write(&first, layout, message, version, flexible);
	reader.rest = contents(&first);
	FUZZ_CHECK(wire_read(&reader, layout, copy) && reader.rest.len == 0);
	wire_write(&second, layout, copy, version, flexible);
	FUZZ_CHECK(same_bytes(contents(&first), contents(&second)));
}

/* Some are read from within other fields, as a consumer's subscription is. */
static void
read_as_any_struct(Bytes input)
{
	const uint8 *choice = (const uint8 *) input.data;
	const Shape *shape;
	WireReader	 reader;
	void		*message;

	if (input.len < 3)
		return;
	shape = &shapes[(choice[0] << 8 | choice[1]) % lengthof(shapes)];
	reader =
		(WireReader){{input.data + 3, input.len - 3}, (int16) (choice[2] % 32), choice[2] > 127};
	if (wire_read(&reader, shape->layout, message = palloc0(shape->size)))
		check_round_trip(shape->layout, shape->size, message, reader.version, reader.flexible);
}

static Bytes
encode(const RequestHeader *header, const void *body)
{
	const Api	  *api = &kafka_apis[header->key];
	bool		   flexible = header->version >= api->first_flexible;
	StringInfoData frame;

	initStringInfo(&frame);
	wire_write(&frame, RequestHeader_layout, header, 0, false);
	if (flexible)
		wire_write_integer(&frame, 0, 1);
	wire_write(&frame, api->request, body, header->version, flexible);
	return contents(&frame);
}

static void
check_element_limit(int count, bool accepted)
{
	RequestHeader		header = {API_DeleteGroups, 2};
	DeleteGroupsRequest request;
	void			   *body;

	wire_allocate(request.groups, count);
	FUZZ_CHECK((protocol_read_request(encode(&header, &request), &header, &body) == NULL) ==
			   accepted);
}

void
fuzz_prepare(void)
{
	for (int key = 0; key < API_KEY_LIMIT; key++)
	{
		const Api *api = &kafka_apis[key];

		for (int16 version = api->min_version; api->name && version <= api->max_version; version++)
		{
			RequestHeader header = {(int16) key, version, 1, {"fuzz", 4}};

			fuzz_add_seed(encode(&header, sample(api->request)));
			check_round_trip(api->response, api->response_size, sample(api->response), version,
							 version >= api->first_flexible);
		}
	}
	check_element_limit(MAX_WIRE_ELEMENTS, true);
	check_element_limit(MAX_WIRE_ELEMENTS + 1, false);
}

void
fuzz_one(Bytes input)
{
	RequestHeader header = {0};
	void		 *body;
	const char	 *problem;
	Bytes		  written;

	fuzz_peak_memory();
	problem = protocol_read_request(input, &header, &body);
	FUZZ_CHECK(fuzz_peak_memory() <= 1024 + (size_t) input.len * MAX_MEMORY_PER_BYTE);
	read_as_any_struct(input);
	if (problem != NULL || body == NULL)
		return;

	/* What was read, once written, reads back as the same; and no part of it does. */
	written = encode(&header, body);
	FUZZ_CHECK(protocol_read_request(written, &header, &body) == NULL);
	FUZZ_CHECK(same_bytes(written, encode(&header, body)));
	written.len--;
	FUZZ_CHECK(protocol_read_request(written, &header, &body) != NULL);
}
