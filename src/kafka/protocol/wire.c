/*
 * wire.c
 *	  Reads and writes any message, as its table of fields directs.
 *
 * take() is the only function that moves through untrusted input.
 */
#include "postgres.h"

#include "port/pg_bswap.h"

#include "kafka/protocol/wire.h"

/* Stops a small request that repeats a name from getting a boundless answer. */
#define MAX_OUTPUT_BYTES (256 * 1024 * 1024)

/* The numbers are those before WIRE_UUID. */
typedef enum WireType
{
	WIRE_END,
	WIRE_BOOL,
	WIRE_INT8,
	WIRE_INT16,
	WIRE_UINT16,
	WIRE_INT32,
	WIRE_INT64,
	WIRE_FLOAT64,
	WIRE_UUID,
	WIRE_STRING,
	WIRE_RAW_STRING,
	WIRE_BYTES,
	WIRE_ARRAY,
	WIRE_NESTED
} WireType;

struct WireField
{
	WireType   type;
	uint16	   offset;
	uint16	   size; /* of the value, or of one element */
	WireLayout element;
	int32	   most; /* the most elements; 0 for no limit of its own */
	int8	   since;
	int8	   before; /* 0 for no end */
	int8	   absent;
	bool	   nullable;
	int8	   nullable_since; /* 0 for never */
	bool	   tagged;
	int8	   tag;
	bool	   bare; /* the struct is only this value, so no tagged fields follow */
};

typedef struct WireArray
{
	char *items;
	int32 count;
} WireArray;

/* clang-format off */
#define STRUCT(name) \
	const WireField *name##_layout(void) { typedef name Self; static const WireField fields[] = {
#define FIELD(kind, name, ...) \
	{.type = WIRE_##kind, .offset = offsetof(Self, name), .size = sizeof(Wire_##kind), __VA_ARGS__},
#define ARRAY(part, name, ...) \
	{.type = WIRE_ARRAY, .offset = offsetof(Self, name), .size = sizeof(part), \
	 .element = part##_layout, __VA_ARGS__},
#define NESTED(part, name, ...) \
	{.type = WIRE_NESTED, .offset = offsetof(Self, name), .size = sizeof(part), \
	 .element = part##_layout, __VA_ARGS__},
#define TAG(number) .tagged = true, .tag = (number)
#define END(name) {.type = WIRE_END}}; return fields; }
#include "kafka/protocol/messages.def"
/* clang-format on */

static inline bool
field_exists(const WireField *field, int16 version)
{
	return version >= field->since && (field->before == 0 || version < field->before);
}

static inline bool
field_is_nullable(const WireField *field, int16 version)
{
	return field->nullable || (field->nullable_since > 0 && version >= field->nullable_since);
}

/* The width of a length in versions that are not flexible. */
static inline int
length_width(const WireField *field)
{
	return field->type == WIRE_STRING || field->type == WIRE_RAW_STRING ? 2 : 4;
}

static void
reject(WireReader *reader, const char *error)
{
	if (reader->error == NULL)
		reader->error = error;
}

static inline const char *
take(WireReader *reader, int64 length)
{
	const char *start = reader->rest.data;

	if (length > reader->rest.len)
		reject(reader, "a field runs past the end");
	if (reader->error != NULL)
		return NULL;
	reader->rest.data += length;
	reader->rest.len -= (int32) length;
	return start;
}

static int64
read_integer(WireReader *reader, int width)
{
	const char *bytes = take(reader, width);
	uint64		value;

	if (bytes == NULL)
		return 0;
	value = (bytes[0] & 0x80) ? PG_UINT64_MAX : 0;
	for (int i = 0; i < width; i++)
		value = value << 8 | (uint8) bytes[i];
	return (int64) value;
}

static int64
read_varint(WireReader *reader)
{
	int64 value = 0;

	for (int shift = 0; shift < 35; shift += 7)
	{
		int64 byte = read_integer(reader, 1);

		value |= (byte & 0x7f) << shift;
		if (byte >= 0)
			return value;
	}
	reject(reader, "a varint is too long");
	return 0;
}

/* Returns -1 for null, else a length that the rest of the input could hold. */
static int32
read_length(WireReader *reader, const WireField *field)
{
	int64 length =
		reader->flexible ? read_varint(reader) - 1 : read_integer(reader, length_width(field));

	if (length < 0 && !field_is_nullable(field, reader->version))
		reject(reader, "a required field is null");
	else if (length > reader->rest.len)
		reject(reader, "a length runs past the end");
	else if (length > PG_INT16_MAX && length_width(field) == 2)
		reject(reader, "a string is too long");
	return reader->error != NULL || length < 0 ? -1 : (int32) length;
}

static Bytes
read_bytes(WireReader *reader, const WireField *field)
{
	int32 length = read_length(reader, field);

	return length < 0 ? NULL_BYTES : (Bytes){take(reader, length), length};
}

static const char *
read_string(WireReader *reader, const WireField *field)
{
	Bytes bytes = read_bytes(reader, field);

	if (bytes_is_null(bytes))
		return NULL;
	if (!bytes_are_utf8(bytes))
		reject(reader, "a string is not UTF-8");
	return pnstrdup(bytes.data, bytes.len);
}

static void
read_array(WireReader *reader, const WireField *field, WireArray *array)
{
	int32 count = read_length(reader, field);

	if (count > MAX_WIRE_ELEMENTS - reader->elements || (field->most > 0 && count > field->most))
	{
		reject(reader, "its arrays have too many elements");
		return;
	}
	array->count = count;
	if (count <= 0)
		return;
	reader->elements += count;
	array->items = palloc0((Size) count * field->size);
	for (Size i = 0; i < count && reader->error == NULL; i++)
		wire_read(reader, field->element, array->items + i * field->size);
}

static void
store_integer(const WireField *field, void *place, int64 value)
{
	if (field->type == WIRE_BOOL)
		*(bool *) place = value != 0;
	else if (field->type == WIRE_INT8)
		*(int8 *) place = (int8) value;
	else if (field->type == WIRE_INT16 || field->type == WIRE_UINT16)
		*(int16 *) place = (int16) value;
	else if (field->type == WIRE_INT32)
		*(int32 *) place = (int32) value;
	else if (field->type == WIRE_INT64 || field->type == WIRE_FLOAT64)
		memcpy(place, &value, sizeof(value));
}

static void *
read_nested(WireReader *reader, const WireField *field)
{
	void *part;

	if (field_is_nullable(field, reader->version) && read_integer(reader, 1) < 0)
		return NULL;
	part = palloc0(field->size);
	wire_read(reader, field->element, part);
	return part;
}

static inline void
read_field(WireReader *reader, const WireField *field, void *place)
{
	if (field->type < WIRE_UUID)
		store_integer(field, place, read_integer(reader, field->size));
	else if (field->type == WIRE_ARRAY)
		read_array(reader, field, place);
	else if (field->type == WIRE_STRING)
		*(const char **) place = read_string(reader, field);
	else if (field->type == WIRE_NESTED)
		*(void **) place = read_nested(reader, field);
	else if (field->type == WIRE_UUID)
	{
		const char *bytes = take(reader, sizeof(KafkaUuid));

		if (bytes != NULL)
			memcpy(place, bytes, sizeof(KafkaUuid));
	}
	else
		*(Bytes *) place = read_bytes(reader, field);
}

/* Tags that are not among the fields are skipped. */
static void
read_tagged_fields(WireReader *reader, const WireField *fields, void *message)
{
	for (int64 count = read_varint(reader); count > 0 && reader->error == NULL; count--)
	{
		int64		tag = read_varint(reader);
		int64		length = read_varint(reader);
		const char *value = take(reader, length);
		Bytes		rest = reader->rest;

		for (const WireField *field = fields; value && field->type != WIRE_END; field++)
			if (field->tagged && field->tag == tag && field_exists(field, reader->version))
			{
				reader->rest = (Bytes){value, (int32) length};
				read_field(reader, field, (char *) message + field->offset);
			}
		reader->rest = rest;
	}
}

void
wire_skip_tagged_fields(WireReader *reader)
{
	read_tagged_fields(reader, &(WireField){WIRE_END}, NULL);
}

bool
wire_read(WireReader *reader, WireLayout layout, void *message)
{
	const WireField *fields = layout();

	for (const WireField *field = fields; field->type != WIRE_END; field++)
	{
		void *place = (char *) message + field->offset;

		if (field->tagged || !field_exists(field, reader->version))
			store_integer(field, place, field->absent);
		else
			read_field(reader, field, place);
	}
	if (reader->flexible && !fields->bare)
		read_tagged_fields(reader, fields, message);
	return reader->error == NULL;
}

void
wire_write_integer(StringInfo out, int64 value, int width)
{
	uint64 big_endian = pg_hton64((uint64) value << (64 - 8 * width));

	if (out->maxlen - out->len <= (int) sizeof(big_endian))
		enlargeStringInfo(out, sizeof(big_endian));
	memcpy(out->data + out->len, &big_endian, sizeof(big_endian));
	out->len += width;
}

static void
write_varint(StringInfo out, uint32 value)
{
	for (; value >= 0x80; value >>= 7)
		wire_write_integer(out, value | 0x80, 1);
	wire_write_integer(out, value, 1);
}

static void
write_length(StringInfo out, const WireField *field, int32 length, int16 version, bool flexible)
{
	if (length < 0 && !field_is_nullable(field, version))
		length = 0;
	if (out->len > MAX_OUTPUT_BYTES || (length > PG_INT16_MAX && length_width(field) == 2))
		elog(ERROR, "Kafka response is too large");
	if (flexible)
		write_varint(out, (uint32) length + 1);
	else
		wire_write_integer(out, length, length_width(field));
}

static inline int64
load_integer(const WireField *field, const void *place)
{
	int64 value;

	if (field->size == 1)
		return *(const int8 *) place;
	if (field->size == 2)
		return *(const int16 *) place;
	if (field->size == 4)
		return *(const int32 *) place;
	memcpy(&value, place, sizeof(value));
	return value;
}

/* For the three types that are a length and bytes. */
static Bytes
load_bytes(const WireField *field, const void *place)
{
	const char *string;

	if (field->type != WIRE_STRING)
		return *(const Bytes *) place;
	string = *(const char *const *) place;
	return string ? bytes_from_cstring(string) : NULL_BYTES;
}

static inline void
write_field(StringInfo out, Patchwork *borrower, const WireField *field, const void *place,
			int16 version, bool flexible)
{
	if (field->type < WIRE_UUID)
		wire_write_integer(out, load_integer(field, place), field->size);
	else if (field->type == WIRE_UUID)
		appendBinaryStringInfo(out, place, sizeof(KafkaUuid));
	else if (field->type == WIRE_ARRAY)
	{
		const WireArray *array = place;

		write_length(out, field, array->count, version, flexible);
		for (int64 i = 0; i < array->count; i++)
			wire_write_borrowing(out, borrower, field->element, array->items + i * field->size,
								 version, flexible);
	}
	else if (field->type == WIRE_NESTED)
	{
		const void *part = *(const void *const *) place;

		if (field_is_nullable(field, version))
			wire_write_integer(out, part ? 1 : -1, 1);
		else if (part == NULL)
			part = palloc0(field->size);
		if (part != NULL)
			wire_write_borrowing(out, borrower, field->element, part, version, flexible);
	}
	else
	{
		Bytes bytes = load_bytes(field, place);

		write_length(out, field, bytes.len, version, flexible);
		if (bytes.len > 0 && borrower != NULL)
			patchwork_borrow(borrower, bytes);
		else if (bytes.len > 0)
			appendBinaryStringInfo(out, bytes.data, bytes.len);
	}
}

static bool
is_left_out(const WireField *field, const void *place)
{
	if (field->type < WIRE_UUID)
		return load_integer(field, place) == field->absent;
	if (field->type == WIRE_UUID)
		return uuid_is_zero(*(const KafkaUuid *) place);
	if (field->type == WIRE_ARRAY)
		return ((const WireArray *) place)->count <= 0;
	if (field->type == WIRE_NESTED)
		return *(const void *const *) place == NULL;
	return load_bytes(field, place).len <= 0;
}

/* "field" is the struct's first tagged field, or its end. */
static void
write_tagged_fields(StringInfo out, const WireField *field, const void *message, int16 version)
{
	int count_at = out->len;

	/* No struct has 128 tagged fields, so their count takes one byte. */
	wire_write_integer(out, 0, 1);
	for (; field->type != WIRE_END; field++)
	{
		const void	  *place = (const char *) message + field->offset;
		StringInfoData value;

		Assert(field->tagged);
		if (!field_exists(field, version) || is_left_out(field, place))
			continue;
		initStringInfo(&value);
		write_field(&value, NULL, field, place, version, true);
		write_varint(out, field->tag);
		write_varint(out, value.len);
		appendBinaryStringInfo(out, value.data, value.len);
		pfree(value.data);
		out->data[count_at]++;
	}
}

void
wire_write_borrowing(StringInfo out, Patchwork *borrower, WireLayout layout, const void *message,
					 int16 version, bool flexible)
{
	const WireField *fields = layout();
	const WireField *field;

	for (field = fields; field->type != WIRE_END && !field->tagged; field++)
		if (field_exists(field, version))
			write_field(out, borrower, field, (const char *) message + field->offset, version,
						flexible);
	if (flexible && !fields->bare)
		write_tagged_fields(out, field, message, version);
}

int32
wire_frame_length(const char *prefix)
{
	WireReader reader = {.rest = {prefix, FRAME_PREFIX_SIZE}};

	return (int32) read_integer(&reader, FRAME_PREFIX_SIZE);
}

int
wire_begin_frame(StringInfo out)
{
	wire_write_integer(out, 0, FRAME_PREFIX_SIZE);
	return out->len;
}

void
wire_end_frame(StringInfo out, int start)
{
	uint32 length = pg_hton32(out->len - start);

	memcpy(out->data + start - FRAME_PREFIX_SIZE, &length, FRAME_PREFIX_SIZE);
}
