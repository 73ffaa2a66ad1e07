/*
 * re2_syntax_fuzz.c
 *	  The patterns that Kafka clients give for topics and transactional ids.
 *
 * Sources: src/kafka/coordinator/re2_syntax.c
 */
#include "postgres.h"

#include "common/string.h"
#include "mb/pg_wchar.h"

#include "kafka/coordinator/re2_syntax.h"

#include "fuzz.h"

/* A class of two bytes can list all of ASCII. */
#define MAX_GROWTH 128

void
fuzz_prepare(void)
{
	static const char *const samples[] = {
		"(^eu\\..*)|(^us.*$)",			"(?i)[^e](?-i)[a-z]\\Qa.b\\E+?",
		"(?P<name>a|b)[.-]\\w+_\\d\\b", "\\A[[:^upper:]\\S]{2,}\\p{^Lu}\\pL*\\z",
		"\\x61\\141\\x{e9}\\n{2,100}",	"[]a\xc3\xa0-\xc3\xbf\\]]"};

	for (size_t i = 0; i < lengthof(samples); i++)
		fuzz_add_seed((Bytes){samples[i], (int32) strlen(samples[i])});
}

/* Nothing gets through that PostgreSQL would take for a back reference, an option or a look-ahead. */
static void
check_syntax(const char *at)
{
	int depth = 0;

	for (at++; *at != '\0'; at++)
	{
		if (*at == '[')
		{
			FUZZ_CHECK(at[1] != ']' && strncmp(at, "[^]", 3) != 0);
			for (at++; *at != ']'; at += *at == '\\' ? 2 : 1)
				FUZZ_CHECK(*at != '\0' && *at != '[');
		}
		else if (*at == '(')
		{
			FUZZ_CHECK(strncmp(at, "(?:", 3) == 0);
			depth++;
		}
		else if (*at == ')')
			FUZZ_CHECK(--depth > 0 || strcmp(at, ")$") == 0);
		else if (*at == '\\')
			FUZZ_CHECK(at[1] == 'y' || at[1] == 'Y');
	}
	FUZZ_CHECK(depth == 0);
}

void
fuzz_one(Bytes input)
{
	char *pattern = pnstrdup(input.data, input.len);
	int	  length = (int) strlen(pattern);

	/* The wire's reader refuses any other string. */
	if (pg_encoding_verifymbstr(PG_UTF8, pattern, length) != length)
		return;
	for (int any_text = 0; any_text <= 1; any_text++)
	{
		const char *problem;
		const char *ours = translate_re2(pattern, any_text, &problem);

		FUZZ_CHECK((ours == NULL) != (problem == NULL));
		if (ours == NULL)
			continue;
		FUZZ_CHECK(strlen(ours) <= (size_t) (length + 1) * MAX_GROWTH);
		FUZZ_CHECK(any_text || pg_is_ascii(ours));
		check_syntax(ours);
	}
}
