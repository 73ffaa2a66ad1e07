/*
 * codec.c
 *	  Writing and reading lz4, zstd, gzip and snappy.
 *
 * Each library's context is made on first use and kept for the life of the
 * process.  It is reset before use, so an error can leave it in any state.
 */
#include "postgres.h"

#include <lz4.h>
#include <lz4frame.h>
#include <lz4hc.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

#include "miscadmin.h"
#include "port/pg_bswap.h"

#include "batch/codec.h"

/* Below this size the few bytes saved are not worth the time. */
#define MIN_COMPRESSED_INPUT 512

/* The size of an lz4 block, and of the sample by which large input is judged. */
#define BLOCK_SIZE (64 * 1024)

#define ZSTD_LEVEL 1
#define GZIP_LEVEL 1

/* Adding 16 asks zlib for gzip's wrapper and no other. */
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

/* On small JSON records this costs 3% in size, and inflates a fifth faster than 1. */
#define LZ4_ACCELERATION 4

/* The lowest level of the slower method, whose output has the same format. */
#define LZ4_TIGHT_LEVEL 3

/* A zstd frame can make its context allocate a large window.  Such a context is not kept. */
#define MAX_KEPT_CONTEXT_SIZE ((size_t) 16 * 1024 * 1024)

/* At first we allocate at most this many times the input, whatever size it claims. */
#define LIKELY_RATIO 16

/* Snappy's densest element yields 64 bytes from 3. */
#define SNAPPY_MAX_RATIO 22

#define LZ4_MAGIC_SIZE		   4
#define LZ4_INDEPENDENT_BLOCKS 0x20
#define LZ4_BLOCK_CHECKSUMS	   0x10
#define LZ4_CONTENT_SIZE	   0x08
#define LZ4_DICTIONARY		   0x01
#define LZ4_WORD_SIZE		   4
#define LZ4_BLOCK_IS_RAW	   0x80000000U

/* A zstd frame starts with its magic number, its flags, and then perhaps its window's size. */
#define ZSTD_WINDOW_AT		  5
#define ZSTD_HAS_NO_WINDOW	  0x20
#define ZSTD_WINDOW_OF_128_MB ((27 - 10) << 3)

/* Magic number; independent blocks and no checksums; 64 kB blocks; a check byte. */
static const char lz4_frame_header[] = {0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, (char) 0x82};

/* Java's snappy framing starts with this, then two version numbers. */
static const char xerial_magic[] = {(char) 0x82, 'S', 'N', 'A', 'P', 'P', 'Y', 0};

#define XERIAL_HEADER_SIZE 16

const char *const codec_too_large = "records inflate to more than the size limit";

static void
require_context(bool created)
{
	if (!created)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"),
				errdetail("Failed while creating a compression context."));
}

/* Every read must inflate the output again, so it has to save an eighth. */
static int
worthwhile_size(int raw_size)
{
	return raw_size - raw_size / 8;
}

static void
put_lz4_word(char *pos, uint32 word)
{
	for (int i = 0; i < LZ4_WORD_SIZE; i++)
		pos[i] = (char) (word >> (8 * i));
}

/* Writes the frame itself: liblz4's frame API has more to set up, and copies more. */
static bool
compress_lz4(Bytes raw, bool tightly, StringInfo out)
{
	appendBinaryStringInfo(out, lz4_frame_header, sizeof(lz4_frame_header));
	for (int done = 0; done < raw.len; done += BLOCK_SIZE)
	{
		int	  size = Min(raw.len - done, BLOCK_SIZE);
		int	  packed;
		char *block;

		CHECK_FOR_INTERRUPTS();
		enlargeStringInfo(out, size + 2 * LZ4_WORD_SIZE);
		block = out->data + out->len + LZ4_WORD_SIZE;

		if (tightly)
			packed = LZ4_compress_HC(raw.data + done, block, size, worthwhile_size(size),
									 LZ4_TIGHT_LEVEL);
		else
			packed = LZ4_compress_fast(raw.data + done, block, size, worthwhile_size(size),
									   LZ4_ACCELERATION);
		if (packed > 0)
			put_lz4_word(block - LZ4_WORD_SIZE, packed);
		else
		{
			if (done == 0)
				return false;
			packed = size;
			memcpy(block, raw.data + done, size);
			put_lz4_word(block - LZ4_WORD_SIZE, size | LZ4_BLOCK_IS_RAW);
		}
		out->len += LZ4_WORD_SIZE + packed;
	}
	put_lz4_word(out->data + out->len, 0);
	out->len += LZ4_WORD_SIZE;
	return out->len < raw.len;
}

static bool
compress_zstd(Bytes raw, StringInfo out)
{
	static ZSTD_CCtx *context = NULL;
	size_t			  packed;

	if (context == NULL)
		require_context((context = ZSTD_createCCtx()) != NULL);

	enlargeStringInfo(out, worthwhile_size(raw.len));
	if (raw.len > 4 * BLOCK_SIZE &&
		ZSTD_isError(ZSTD_compressCCtx(context, out->data, worthwhile_size(BLOCK_SIZE), raw.data,
									   BLOCK_SIZE, ZSTD_LEVEL)))
		return false;

	packed = ZSTD_compressCCtx(context, out->data, worthwhile_size(raw.len), raw.data, raw.len,
							   ZSTD_LEVEL);
	if (ZSTD_isError(packed))
		return false;
	out->len = (int) packed;
	return true;
}

static bool
compress_gzip(Bytes raw, StringInfo out)
{
	static z_stream stream;
	static bool		created = false;
	int				status = Z_OK;

	if (!created)
		require_context(created = deflateInit2(&stream, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS,
											   MAX_MEM_LEVEL - 1, Z_DEFAULT_STRATEGY) == Z_OK);
	deflateReset(&stream);
	enlargeStringInfo(out, worthwhile_size(raw.len));
	stream.next_in = (Bytef *) raw.data;
	stream.next_out = (Bytef *) out->data;
	stream.avail_out = worthwhile_size(raw.len);
	while (status == Z_OK && stream.avail_out > 0)
	{
		int left = raw.len - (int) stream.total_in;

		CHECK_FOR_INTERRUPTS();
		stream.avail_in = Min(left, BLOCK_SIZE);
		status = deflate(&stream, left <= BLOCK_SIZE ? Z_FINISH : Z_NO_FLUSH);
	}
	out->len = (int) stream.total_out;
	return status == Z_STREAM_END;
}

/* Every client reads one bare block, as librdkafka writes it. */
static bool
compress_snappy(Bytes raw, StringInfo out)
{
	size_t packed = snappy_max_compressed_length(raw.len);

	enlargeStringInfo(out, (int) packed);
	if (snappy_compress(raw.data, raw.len, out->data, &packed) != SNAPPY_OK)
		return false;
	out->len = (int) packed;
	return out->len <= worthwhile_size(raw.len);
}

bool
codec_compress(Codec codec, Bytes raw, StringInfo out)
{
	if (codec == CODEC_NONE || raw.len < MIN_COMPRESSED_INPUT)
		return false;
	resetStringInfo(out);
	switch (codec)
	{
		case CODEC_GZIP:
			return compress_gzip(raw, out);
		case CODEC_SNAPPY:
			return compress_snappy(raw, out);
		case CODEC_LZ4:
			return compress_lz4(raw, false, out);
		case CODEC_ZSTD:
			return compress_zstd(raw, out);
		default:
			return false;
	}
}

bool
codec_compress_tightly(Codec codec, Bytes raw, StringInfo out)
{
	if (codec != CODEC_LZ4 || raw.len < MIN_COMPRESSED_INPUT)
		return codec_compress(codec, raw, out);
	resetStringInfo(out);
	return compress_lz4(raw, true, out);
}

/*
 * The free space for inflated bytes.  It reaches one byte past the limit, so
 * that a library which has filled the limit exactly can still say so.
 */
static size_t
room(const StringInfoData *out, int limit)
{
	return Min(out->maxlen - 1, limit + 1) - out->len;
}

/* Like enlargeStringInfo, but stops at the limit instead of doubling past it. */
static void
make_room(StringInfo out, int limit, size_t wanted)
{
	size_t size = Max(out->len + wanted + 1, 2 * (size_t) out->maxlen);

	size = Min(size, (size_t) limit + 2);
	if (room(out, limit) < wanted && size > (size_t) out->maxlen)
	{
		out->data = repalloc(out->data, size);
		out->maxlen = (int) size;
	}
}

static const char *
inflate_gzip(Bytes in, int limit, StringInfo out)
{
	static z_stream stream;
	static bool		created = false;
	int				status = Z_OK;

	if (!created)
		require_context(created = inflateInit2(&stream, GZIP_WINDOW_BITS) == Z_OK);
	inflateReset(&stream);
	stream.next_in = (Bytef *) in.data;
	stream.avail_in = in.len;

	while (status == Z_OK && out->len <= limit)
	{
		CHECK_FOR_INTERRUPTS();
		make_room(out, limit, 1);
		stream.next_out = (Bytef *) out->data + out->len;
		stream.avail_out = room(out, limit);
		status = inflate(&stream, Z_NO_FLUSH);
		out->len = (int) ((char *) stream.next_out - out->data);
	}
	if (out->len > limit)
		return codec_too_large;
	return status == Z_STREAM_END && stream.avail_in == 0 ? NULL : "invalid gzip data";
}

static const char *const bad_snappy = "invalid snappy data";

static const char *
inflate_snappy_block(const char *block, size_t block_size, int limit, StringInfo out)
{
	size_t size;

	if (snappy_uncompressed_length(block, block_size, &size) != SNAPPY_OK ||
		size / SNAPPY_MAX_RATIO > block_size)
		return bad_snappy;
	if (size > (size_t) (limit - out->len))
		return codec_too_large;

	make_room(out, limit, size);
	if (snappy_uncompress(block, block_size, out->data + out->len, &size) != SNAPPY_OK)
		return bad_snappy;
	out->len += (int) size;
	return NULL;
}

/* librdkafka sends one bare block, Java a header and blocks with their lengths. */
static const char *
inflate_snappy(Bytes in, int limit, StringInfo out)
{
	const char *problem = NULL;
	size_t		done = XERIAL_HEADER_SIZE;

	if (in.len < XERIAL_HEADER_SIZE || memcmp(in.data, xerial_magic, sizeof(xerial_magic)) != 0)
		return inflate_snappy_block(in.data, in.len, limit, out);

	while (problem == NULL && done < (size_t) in.len)
	{
		uint32 block_size;

		CHECK_FOR_INTERRUPTS();
		if (in.len - done < sizeof(block_size))
			return bad_snappy;
		memcpy(&block_size, in.data + done, sizeof(block_size));
		block_size = pg_ntoh32(block_size);
		done += sizeof(block_size);
		if (in.len - done < block_size)
			return bad_snappy;
		problem = inflate_snappy_block(in.data + done, block_size, limit, out);
		done += block_size;
	}
	return problem;
}

static const char *
inflate_lz4(Bytes in, int limit, StringInfo out)
{
	static LZ4F_dctx *context = NULL;
	static bool		  inside_frame = false;
	const char *const invalid = "invalid lz4 data";
	size_t			  done = 0;
	size_t			  expected = 1;

	if (in.len <= LZ4_MAGIC_SIZE || memcmp(in.data, lz4_frame_header, LZ4_MAGIC_SIZE) != 0)
		return invalid;
	/* Kafka refuses these too: its Java consumer could not get past one. */
	if ((in.data[LZ4_MAGIC_SIZE] & LZ4_INDEPENDENT_BLOCKS) == 0)
		return "lz4 blocks are not independent";

	/* After a broken frame, a reset context of liblz4 1.9 still expects that frame's size. */
	if (inside_frame)
	{
		LZ4F_freeDecompressionContext(context);
		context = NULL;
	}
	if (context == NULL)
		require_context(!LZ4F_isError(LZ4F_createDecompressionContext(&context, LZ4F_VERSION)));

	/* With room for a whole block, the library needs no copy of its own. */
	if (in.len >= BLOCK_SIZE / (4 * LIKELY_RATIO))
		make_room(out, limit, BLOCK_SIZE);

	inside_frame = true;
	while (expected > 0)
	{
		size_t consumed = in.len - done;
		size_t produced;

		CHECK_FOR_INTERRUPTS();
		make_room(out, limit, 1);
		produced = room(out, limit);
		expected = LZ4F_decompress(context, out->data + out->len, &produced, in.data + done,
								   &consumed, NULL);
		if (LZ4F_isError(expected) || consumed + produced == 0)
			return invalid;
		done += consumed;
		out->len += (int) produced;
		if (out->len > limit)
			return codec_too_large;
	}
	inside_frame = false;
	return done == (size_t) in.len ? NULL : invalid;
}

static const char *
inflate_zstd(Bytes in, int limit, StringInfo out)
{
	static ZSTD_DCtx *context = NULL;
	ZSTD_inBuffer	  input = {in.data, in.len, 0};
	uint64			  claimed = ZSTD_getFrameContentSize(in.data, in.len); /* huge if unknown */
	size_t			  expected;

	if (context == NULL)
		require_context((context = ZSTD_createDCtx()) != NULL);
	ZSTD_DCtx_reset(context, ZSTD_reset_session_only);

	/* With room for all of a frame of known size, the library needs no window. */
	make_room(out, limit, Min(claimed, (uint64) in.len * LIKELY_RATIO));
	do
	{
		ZSTD_outBuffer output;

		CHECK_FOR_INTERRUPTS();
		make_room(out, limit, 1);
		output = (ZSTD_outBuffer){out->data + out->len, room(out, limit), 0};
		expected = ZSTD_decompressStream(context, &output, &input);
		out->len += (int) output.pos;
	} while (!ZSTD_isError(expected) && out->len <= limit &&
			 (input.pos < input.size || (expected > 0 && room(out, limit) == 0)));

	if (ZSTD_sizeof_DCtx(context) > MAX_KEPT_CONTEXT_SIZE)
	{
		ZSTD_freeDCtx(context);
		context = NULL;
	}
	if (out->len > limit)
		return codec_too_large;
	return expected == 0 ? NULL : "invalid zstd data";
}

const char *
codec_inflate_within(Codec codec, Bytes compressed, int limit, StringInfo out)
{
	Assert(limit >= 0 && limit <= MAX_BATCH_RAW_BYTES);
	resetStringInfo(out);
	switch (codec)
	{
		case CODEC_GZIP:
			return inflate_gzip(compressed, limit, out);
		case CODEC_SNAPPY:
			return inflate_snappy(compressed, limit, out);
		case CODEC_LZ4:
			return inflate_lz4(compressed, limit, out);
		case CODEC_ZSTD:
			return inflate_zstd(compressed, limit, out);
		default:
			return "unknown compression codec";
	}
}

const char *
codec_inflate(Codec codec, Bytes compressed, StringInfo out)
{
	return codec_inflate_within(codec, compressed, MAX_BATCH_RAW_BYTES, out);
}

static uint32
get_little_endian(const char *pos)
{
	const uint8 *bytes = (const uint8 *) pos;

	return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32) bytes[3] << 24;
}

static const char *
check_lz4_frame(Bytes in)
{
	int	  flags = in.len > LZ4_MAGIC_SIZE ? in.data[LZ4_MAGIC_SIZE] : 0;
	int64 at = sizeof(lz4_frame_header) + (flags & LZ4_CONTENT_SIZE ? sizeof(uint64) : 0);

	if (flags & LZ4_DICTIONARY)
		return "lz4 frame names a dictionary";
	while (at + LZ4_WORD_SIZE <= in.len)
	{
		uint32 word = get_little_endian(in.data + at);

		if (word == 0)
			break;

		/* Java takes either kind of empty block for the end.  One packed byte yields nothing. */
		if (word == LZ4_BLOCK_IS_RAW || word == 1)
			return "lz4 frame has an empty block";
		at += LZ4_WORD_SIZE + (int64) (word & ~LZ4_BLOCK_IS_RAW) +
			  (flags & LZ4_BLOCK_CHECKSUMS ? LZ4_WORD_SIZE : 0);
	}
	return NULL;
}

/* The library heeds its limit on the window only if it has no room for the whole frame. */
static const char *
check_zstd_frames(Bytes in)
{
	for (size_t at = 0, size; at + ZSTD_WINDOW_AT < (size_t) in.len; at += size)
	{
		const char *frame = in.data + at;
		uint32		magic = get_little_endian(frame);

		size = ZSTD_findFrameCompressedSize(frame, in.len - at);
		if (ZSTD_isError(size))
			break;
		if (magic == ZSTD_MAGICNUMBER && (frame[ZSTD_WINDOW_AT - 1] & ZSTD_HAS_NO_WINDOW) == 0 &&
			(uint8) frame[ZSTD_WINDOW_AT] > ZSTD_WINDOW_OF_128_MB)
			return "zstd window is larger than 128 MB";
		if (magic != ZSTD_MAGICNUMBER &&
			(magic & ZSTD_MAGIC_SKIPPABLE_MASK) != ZSTD_MAGIC_SKIPPABLE_START)
			return "zstd frame is of a version before 1.0";
	}
	return NULL;
}

const char *
codec_check_portable(Codec codec, Bytes compressed)
{
	if (codec == CODEC_LZ4)
		return check_lz4_frame(compressed);
	return codec == CODEC_ZSTD ? check_zstd_frames(compressed) : NULL;
}
