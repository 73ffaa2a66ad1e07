/*
 * fuzz.h
 *	  What a fuzz target provides, and what shim.c gives it in place of a server.
 *
 * A target is a file named *_fuzz.c.  Its opening comment names the sources
 * that it needs on lines that start with "Sources:", and any further linker
 * flags on lines that start with "Libraries:".
 */
#ifndef TOPICS_FUZZ_H
#define TOPICS_FUZZ_H

#include <setjmp.h>

#include "lib/stringinfo.h"

#include "util/bytes.h"

/* Runs once, first: makes the seeds, and checks cases too large to fuzz. */
extern void fuzz_prepare(void);

/* Runs for each input.  What it pallocs is freed afterwards. */
extern void fuzz_one(Bytes input);

extern void fuzz_add_seed(Bytes seed);

/* An ereport(ERROR) is a crash, unless this points to where it should land. */
extern jmp_buf *fuzz_error_handler;

/* The most that was palloc'd at one time since the last call. */
extern size_t fuzz_peak_memory(void);

extern void fuzz_check(bool holds, const char *condition, const char *file, int line);

#define FUZZ_CHECK(condition) fuzz_check(condition, #condition, __FILE__, __LINE__)

static inline Bytes
contents(const StringInfoData *buffer)
{
	return (Bytes){buffer->data, buffer->len};
}

static inline bool
same_bytes(Bytes a, Bytes b)
{
	return a.len == b.len && (a.len <= 0 || memcmp(a.data, b.data, a.len) == 0);
}

#endif
