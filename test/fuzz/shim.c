/*
 * shim.c
 *	  libFuzzer's entry points, and stand-ins for the server's memory and errors.
 *
 * Each palloc is a malloc of its own, so that the sanitizer sees its bounds.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "miscadmin.h"

#include "fuzz.h"

extern int LLVMFuzzerInitialize(int *argc, char ***argv);
extern int LLVMFuzzerTestOneInput(const uint8 *data, size_t size);

typedef struct Chunk
{
	dlist_node node;
	size_t	   size;
	char	   data[];
} Chunk;

static dlist_head chunks = DLIST_STATIC_INIT(chunks);
static size_t	  memory_in_use;
static size_t	  peak_memory;
static char		  error_message[256];

jmp_buf				 *fuzz_error_handler;
volatile sig_atomic_t InterruptPending;

void
fuzz_check(bool holds, const char *condition, const char *file, int line)
{
	if (holds)
		return;
	fprintf(stderr, "%s:%d: check failed: %s\n", file, line, condition);
	abort();
}

static void *
resize_chunk(Chunk *chunk, size_t size)
{
	chunk = realloc(chunk, offsetof(Chunk, data) + size);
	if (chunk == NULL)
		abort();
	chunk->size = size;
	dlist_push_head(&chunks, &chunk->node);
	memory_in_use += size;
	peak_memory = Max(peak_memory, memory_in_use);
	return chunk->data;
}

static Chunk *
unlink_chunk(void *pointer)
{
	Chunk *chunk = (Chunk *) ((char *) pointer - offsetof(Chunk, data));

	dlist_delete(&chunk->node);
	memory_in_use -= chunk->size;
	return chunk;
}

void *
palloc(Size size)
{
	return resize_chunk(NULL, size);
}

void *
palloc0(Size size)
{
	return memset(palloc(size), 0, size);
}

void *
repalloc(void *pointer, Size size)
{
	return resize_chunk(unlink_chunk(pointer), size);
}

void
pfree(void *pointer)
{
	free(unlink_chunk(pointer));
}

char *
pnstrdup(const char *in, Size len)
{
	len = strnlen(in, len);
	return memcpy(palloc0(len + 1), in, len);
}

char *
pstrdup(const char *in)
{
	return pnstrdup(in, strlen(in));
}

static void
free_everything(void)
{
	while (!dlist_is_empty(&chunks))
		pfree(dlist_head_element(Chunk, node, &chunks)->data);
}

size_t
fuzz_peak_memory(void)
{
	size_t peak = peak_memory;

	peak_memory = memory_in_use;
	return peak;
}

bool
errstart(int elevel, const char *domain)
{
	return elevel >= ERROR;
}

bool
errstart_cold(int elevel, const char *domain)
{
	return errstart(elevel, domain);
}

void
errfinish(const char *filename, int lineno, const char *funcname)
{
	if (fuzz_error_handler != NULL)
		longjmp(*fuzz_error_handler, 1);
	fuzz_check(false, error_message, filename, lineno);
}

int
errcode(int sqlerrcode)
{
	return 0;
}

int
errmsg(const char *fmt, ...)
{
	strlcpy(error_message, fmt, sizeof(error_message));
	return 0;
}

int errmsg_internal(const char *fmt, ...) __attribute__((alias("errmsg")));

int
errdetail(const char *fmt, ...)
{
	return 0;
}

int errhint(const char *fmt, ...) __attribute__((alias("errdetail")));

void
ProcessInterrupts(void)
{
}

void
fuzz_add_seed(Bytes seed)
{
	static int	count = 0;
	const char *corpus = getenv("FUZZ_CORPUS");
	char		path[MAXPGPATH];
	FILE	   *file;

	if (corpus == NULL)
		return;
	snprintf(path, sizeof(path), "%s/seed-%d", corpus, count++);
	file = fopen(path, "wb");
	FUZZ_CHECK(file != NULL);
	FUZZ_CHECK(fwrite(seed.data, 1, seed.len, file) == (size_t) seed.len);
	FUZZ_CHECK(fclose(file) == 0);
}

int
LLVMFuzzerInitialize(int *argc, char ***argv)
{
	fuzz_prepare();
	free_everything();
	return 0;
}

int
LLVMFuzzerTestOneInput(const uint8 *data, size_t size)
{
	fuzz_one((Bytes){(const char *) data, (int32) size});
	fuzz_error_handler = NULL;
	free_everything();
	return 0;
}
