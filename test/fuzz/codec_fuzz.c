/*
 * codec_fuzz.c
 *	  Each codec, chosen by the input's first byte: the rest is inflated, and
 *	  is also compressed in every form and inflated again.
 *
 * Sources: src/batch/codec.c
 */
#include "postgres.h"

#include <lz4frame.h>
#include <snappy-c.h>
#include <sys/mman.h>
#include <zlib.h>
#include <zstd.h>

#include "common/pg_prng.h"
#include "port/pg_bswap.h"

#include "batch/codec.h"

#include "fuzz.h"

#define KB 1024
#define MB (1024 * KB)

/* The ways in which clients compress. */
typedef enum Form
{
	FORM_GZIP,
	FORM_SNAPPY,
	FORM_XERIAL,
	FORM_LZ4_CHECKSUMMED,
	FORM_ZSTD_UNSIZED,
	FORMS
} Form;

static const Codec codec_of[FORMS] = {CODEC_GZIP, CODEC_SNAPPY, CODEC_SNAPPY, CODEC_LZ4,
									  CODEC_ZSTD};

/* Address space that costs nothing until it is written. */
static char *
reserve(size_t size)
{
	char *start = mmap(NULL, size, PROT_READ | PROT_WRITE,
					   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	FUZZ_CHECK(start != MAP_FAILED);
	return start;
}

static size_t
compress_gzip(Bytes raw, char *out, size_t capacity)
{
	z_stream stream = {.next_in = (Bytef *) raw.data,
					   .avail_in = raw.len,
					   .next_out = (Bytef *) out,
					   .avail_out = capacity};

	FUZZ_CHECK(deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 1, Z_DEFAULT_STRATEGY) == Z_OK);
	FUZZ_CHECK(deflate(&stream, Z_FINISH) == Z_STREAM_END);
	deflateEnd(&stream);
	return stream.total_out;
}

static size_t
compress_snappy(Bytes raw, char *out, size_t capacity)
{
	FUZZ_CHECK(snappy_compress(raw.data, raw.len, out, &capacity) == SNAPPY_OK);
	return capacity;
}

static size_t
compress_xerial(Bytes raw, char *out, size_t capacity)
{
	static const char header[] = {(char) 0x82, 'S', 'N', 'A', 'P', 'P', 'Y', 0,
								  0,		   0,	0,	 1,	  0,   0,	0,	 1};
	int				  block_size = Max(raw.len / 3, 1);
	size_t			  size = sizeof(header);

	memcpy(out, header, sizeof(header));
	for (int done = 0; done < raw.len; done += block_size)
	{
		Bytes  block = {raw.data + done, Min(raw.len - done, block_size)};
		size_t packed = compress_snappy(block, out + size + 4, capacity - size - 4);
		uint32 length = pg_hton32(packed);

		memcpy(out + size, &length, sizeof(length));
		size += sizeof(length) + packed;
	}
	return size;
}

static size_t
compress_lz4_checksummed(Bytes raw, char *out, size_t capacity)
{
	LZ4F_preferences_t preferences = {
		.frameInfo = {.blockMode = LZ4F_blockIndependent,
					  .blockSizeID = LZ4F_max256KB,
					  .contentSize = raw.len,
					  .contentChecksumFlag = LZ4F_contentChecksumEnabled,
					  .blockChecksumFlag = LZ4F_blockChecksumEnabled}};
	size_t size = LZ4F_compressFrame(out, capacity, raw.data, raw.len, &preferences);

	FUZZ_CHECK(!LZ4F_isError(size));
	return size;
}

static size_t
compress_zstd_unsized(Bytes raw, char *out, size_t capacity)
{
	ZSTD_CCtx *context = ZSTD_createCCtx();
	size_t	   size;

	ZSTD_CCtx_setParameter(context, ZSTD_c_contentSizeFlag, 0);
	size = ZSTD_compress2(context, out, capacity, raw.data, raw.len);
	ZSTD_freeCCtx(context);
	FUZZ_CHECK(!ZSTD_isError(size));
	return size;
}

/* The result is valid until the next call. */
static Bytes
compress_as(Form form, Bytes raw)
{
	static size_t (*const compressors[FORMS])(Bytes, char *, size_t) = {
		compress_gzip, compress_snappy, compress_xerial, compress_lz4_checksummed,
		compress_zstd_unsized};
	static char *out = NULL;
	size_t		 capacity = (size_t) 4 * MAX_BATCH_RAW_BYTES;

	if (out == NULL)
		out = reserve(capacity);
	return (Bytes){out, (int32) compressors[form](raw, out, capacity)};
}

static void
check_inflates(Codec codec, Bytes compressed, Bytes raw)
{
	StringInfo out = makeStringInfo();

	FUZZ_CHECK(codec_check_portable(codec, compressed) == NULL);
	FUZZ_CHECK(codec_inflate_within(codec, compressed, raw.len, out) == NULL);
	FUZZ_CHECK(codec_inflate(codec, compressed, out) == NULL);
	FUZZ_CHECK(same_bytes(contents(out), raw));
	pfree(out->data);
}

static void
check_refused(Codec codec, Bytes compressed, size_t memory_cap)
{
	StringInfo out = makeStringInfo();

	fuzz_peak_memory();
	FUZZ_CHECK(codec_inflate(codec, compressed, out) != NULL);
	FUZZ_CHECK(fuzz_peak_memory() <= memory_cap);
	pfree(out->data);
}

/* Returns whether the codec found the bytes worth compressing. */
static bool
check_own_form(Codec codec, Bytes raw)
{
	StringInfo packed = makeStringInfo();

	if (!codec_compress(codec, raw, packed))
		return false;
	FUZZ_CHECK(packed->len < raw.len);
	check_inflates(codec, contents(packed), raw);
	return true;
}

static void
check_size_limit(void)
{
	const char *zeros = reserve((size_t) 2 * MAX_BATCH_RAW_BYTES);
	Bytes		largest = {zeros, MAX_BATCH_RAW_BYTES};
	Bytes		bomb = {zeros, 2 * MAX_BATCH_RAW_BYTES};

	for (Form form = 0; form < FORMS; form++)
	{
		check_inflates(codec_of[form], compress_as(form, largest), largest);
		check_refused(codec_of[form], compress_as(form, bomb), MAX_BATCH_RAW_BYTES + MB);
	}
}

/* A few bytes that claim to hold 32 MB get no such memory. */
static void
check_false_claims(void)
{
	check_refused(CODEC_SNAPPY, (Bytes){"\x80\x80\x80\x10\0x", 6}, 64 * KB);
	check_refused(CODEC_ZSTD, (Bytes){"\x28\xb5\x2f\xfd\xa0\0\0\0\x02\x09\0\0x", 13}, 64 * KB);
}

/* Several lz4 blocks, of which some cannot be compressed. */
static void
check_noise(void)
{
	char		 *data = reserve(MB);
	pg_prng_state random;

	pg_prng_seed(&random, 1);
	for (int i = 100 * KB; i < 500 * KB; i++)
		data[i] = (char) pg_prng_uint32(&random);
	for (Codec codec = CODEC_LZ4; codec <= CODEC_ZSTD; codec++)
	{
		FUZZ_CHECK(!check_own_form(codec, (Bytes){data + 100 * KB, 400 * KB}));
		FUZZ_CHECK(check_own_form(codec, (Bytes){data, MB - 1}));
	}
}

void
fuzz_prepare(void)
{
	StringInfo text;

	check_size_limit();
	check_false_claims();
	check_noise();

	text = makeStringInfo();
	for (int i = 0; i < 60; i++)
		appendStringInfo(text, "{\"order\": %d}", i * i);
	for (Form form = 0; form < FORMS; form++)
	{
		StringInfo seed = makeStringInfo();
		Bytes	   compressed = compress_as(form, contents(text));

		appendStringInfoChar(seed, (char) form);
		appendBinaryStringInfo(seed, compressed.data, compressed.len);
		fuzz_add_seed(contents(seed));
	}
	fuzz_add_seed(contents(text));
}

void
fuzz_one(Bytes input)
{
	StringInfo out = makeStringInfo();
	Form	   form;
	Bytes	   rest;
	Bytes	   compressed;

	if (input.len == 0)
		return;
	form = (uint8) input.data[0] % FORMS;
	rest = (Bytes){input.data + 1, input.len - 1};

	codec_check_portable(codec_of[form], rest);
	codec_inflate_within(codec_of[form], rest, rest.len, out);
	FUZZ_CHECK(out->len <= rest.len + 1);
	codec_inflate(codec_of[form], rest, out);
	FUZZ_CHECK(out->maxlen <= 128 * KB + 2 * out->len + 48 * rest.len);
	pfree(out->data);

	check_own_form(codec_of[form], rest);
	compressed = compress_as(form, rest);
	check_inflates(codec_of[form], compressed, rest);
	compressed.len--;
	check_refused(codec_of[form], compressed, MB);
}
