/*
 * wire.h
 *	  A struct for each message in messages.def, and the one reader and writer.
 */
#ifndef TOPICS_KAFKA_WIRE_H
#define TOPICS_KAFKA_WIRE_H

#include "lib/stringinfo.h"

#include "util/patchwork.h"

/* The most elements in all of one message's arrays.  It bounds what reading one allocates. */
#define MAX_WIRE_ELEMENTS 200000

/* Lower limits, for arrays whose elements each get a long answer or are tried on every group. */
#define MAX_WIRE_DESCRIBED 30000
#define MAX_WIRE_FILTERS   100

/* All zeros stands for none. */
typedef struct KafkaUuid
{
	uint8 bytes[16];
} KafkaUuid;

typedef bool		Wire_BOOL;
typedef int8		Wire_INT8;
typedef int16		Wire_INT16;
typedef uint16		Wire_UINT16;
typedef int32		Wire_INT32;
typedef int64		Wire_INT64;
typedef double		Wire_FLOAT64;
typedef KafkaUuid	Wire_UUID;
typedef const char *Wire_STRING;	 /* a copy, checked to be UTF-8 */
typedef Bytes		Wire_RAW_STRING; /* points into the input, as BYTES does */
typedef Bytes		Wire_BYTES;

typedef struct WireField WireField;
typedef const WireField *(*WireLayout)(void);

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names. */
/* clang-format off */
#define STRUCT(name) typedef struct name {
#define FIELD(type, name, ...) Wire_##type name;
#define ARRAY(element, name, ...) struct { element *items; int32 count; /* -1 for null */ } name;
#define NESTED(part, name, ...) part *name;
#define END(name) } name; extern const WireField *name##_layout(void);
#include "kafka/protocol/messages.def"
/* clang-format on */

/* Gives an array field "n" zeroed elements. */
#define wire_allocate(array, n) \
	((array).count = (n), (array).items = palloc0(sizeof(*(array).items) * (array).count))

/* For a handler that works in steps: allocates at the first call, and then does nothing. */
#define wire_allocate_once(array, n) \
	((array).items == NULL ? (void) wire_allocate(array, n) : (void) 0)

/* Declares "item" and points it at each element of an array field in turn. */
#define wire_foreach(type, item, array) \
	for (type *item = (array).items; (array).count > 0 && item < (array).items + (array).count; \
		 item++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline Bytes
bytes_from_cstring(const char *string)
{
	return (Bytes){string, (int32) strlen(string)};
}

static inline bool
uuids_are_equal(KafkaUuid a, KafkaUuid b)
{
	return memcmp(&a, &b, sizeof(KafkaUuid)) == 0;
}

static inline bool
uuid_is_zero(KafkaUuid uuid)
{
	return uuids_are_equal(uuid, (KafkaUuid){0});
}

typedef struct WireReader
{
	Bytes		rest;
	int16		version;
	bool		flexible;
	int32		elements;
	const char *error; /* the first thing found wrong; reads do nothing after it */
} WireReader;

/* Fills in a zeroed struct.  Returns false on bad input. */
extern bool wire_read(WireReader *reader, WireLayout layout, void *message);
extern void wire_skip_tagged_fields(WireReader *reader);

/*
 * A NULL string that is not nullable is written as an empty one.  If there is a
 * "borrower", it is a patchwork on "out", and long fields are not copied.
 */
extern void wire_write_borrowing(StringInfo out, Patchwork *borrower, WireLayout layout,
								 const void *message, int16 version, bool flexible);

static inline void
wire_write(StringInfo out, WireLayout layout, const void *message, int16 version, bool flexible)
{
	wire_write_borrowing(out, NULL, layout, message, version, flexible);
}

/* A frame is a 32-bit length and that many bytes. */
#define FRAME_PREFIX_SIZE 4
extern int32 wire_frame_length(const char *prefix);
extern int	 wire_begin_frame(StringInfo out);
extern void	 wire_end_frame(StringInfo out, int start);
extern void	 wire_write_integer(StringInfo out, int64 value, int width);

#endif
