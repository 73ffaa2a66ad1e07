/*
 * re2_syntax.c
 *	  From RE2's regular expressions, which Kafka takes, to PostgreSQL's.
 *
 * The two differ in \b, flags, named groups, quoting and classes, so nothing is
 * passed through unread.  Every literal and class becomes a list in brackets, which
 * also settles case.  Named classes and case know only ASCII.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"

#include "kafka/coordinator/re2_syntax.h"

#define DIGITS	"0123456789"
#define LOWER	"abcdefghijklmnopqrstuvwxyz"
#define UPPER	"ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LETTERS LOWER UPPER
#define WORD	LETTERS DIGITS "_"
#define HEX		DIGITS "abcdefABCDEF"
#define PUNCT	"!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"
#define GRAPH	LETTERS DIGITS PUNCT
#define CONTROL \
	"\1\2\3\4\5\6\a\b\t\n\v\f\r\16\17\20\21\22\23\24\25\26\27\30\31\32\33\34\35\36\37\177"
#define ASCII GRAPH CONTROL " "

#define OF_TOPICS WORD ".-"
#define MAX_CHAR  0x10FFFF

#define MAX_DEPTH	   100
#define MAX_RE2_REPEAT 1000

/* PostgreSQL's limit.  No topic's name is this long, so a higher count means the same. */
#define MAX_REPEAT 255

typedef struct CharSet
{
	bool  has[128];
	bool  has_the_rest;
	char *ranges; /* or some of the rest, as they stand in brackets */
} CharSet;

typedef struct NamedClass
{
	const char *name;
	const char *members;
} NamedClass;

static const NamedClass posix_classes[] = {{"alnum", LETTERS DIGITS},
										   {"alpha", LETTERS},
										   {"ascii", ASCII},
										   {"blank", " \t"},
										   {"cntrl", CONTROL},
										   {"digit", DIGITS},
										   {"graph", GRAPH},
										   {"lower", LOWER},
										   {"print", GRAPH " "},
										   {"punct", PUNCT},
										   {"space", " \t\n\v\f\r"},
										   {"upper", UPPER},
										   {"word", WORD},
										   {"xdigit", HEX},
										   {NULL}};

/* Unicode's other classes have no character of a topic's name. */
static const NamedClass unicode_classes[] = {{"Any", ASCII},
											 {"Common", DIGITS PUNCT CONTROL " "},
											 {"L", LETTERS},
											 {"Latin", LETTERS},
											 {"Ll", LOWER},
											 {"Lu", UPPER},
											 {"N", DIGITS},
											 {"Nd", DIGITS},
											 {"P", "!\"#%&'()*,-./:;?@[\\]_{}"},
											 {"Pc", "_"},
											 {"Pd", "-"},
											 {"Po", "!\"#%&'*,./:;?@\\"},
											 {NULL}};

typedef struct Parser
{
	const char	  *at;
	bool		   any_text;
	StringInfoData out;
	const char	  *problem;
	bool		   can_repeat; /* what came last is something to repeat */
	int			   depth;
	bool		   ignores_case[MAX_DEPTH + 1];
} Parser;

static void
reject(Parser *parser, const char *problem)
{
	if (parser->problem == NULL)
		parser->problem = problem;
	parser->at = "";
}

static bool
skip(Parser *parser, const char *text)
{
	if (strncmp(parser->at, text, strlen(text)) != 0)
		return false;
	parser->at += strlen(text);
	return true;
}

static void
emit(Parser *parser, const char *text, bool can_repeat)
{
	appendStringInfoString(&parser->out, text);
	parser->can_repeat = can_repeat;
}

static const unsigned char *
alphabet(const Parser *parser)
{
	return (const unsigned char *) (parser->any_text ? ASCII : OF_TOPICS);
}

/* Case is folded before the negation, so that (?i)[^a] leaves out both. */
static void
add_set(const Parser *parser, CharSet *set, const CharSet *added, bool negated)
{
	bool fold = parser->ignores_case[parser->depth];

	for (const unsigned char *c = alphabet(parser); *c != '\0'; c++)
		set->has[*c] |= negated != (added->has[*c] || (fold && (added->has[pg_ascii_tolower(*c)] ||
																added->has[pg_ascii_toupper(*c)])));
	set->has_the_rest |= negated != added->has_the_rest;
}

static void
add_class(const Parser *parser, CharSet *set, const char *members, bool negated)
{
	CharSet added = {0};

	for (; *members != '\0'; members++)
		added.has[(unsigned char) *members] = true;
	add_set(parser, set, &added, negated);
}

static void
add_range(const Parser *parser, CharSet *set, pg_wchar first, pg_wchar last)
{
	unsigned char ends[2][MAX_MULTIBYTE_CHAR_LEN + 1] = {0};

	for (pg_wchar c = first; c <= last && c < lengthof(set->has); c++)
		set->has[c] = true;
	if (parser->any_text && last >= lengthof(set->has))
	{
		char *earlier = set->ranges;

		set->ranges = psprintf("%s%s-%s", earlier != NULL ? earlier : "",
							   unicode_to_utf8(Max(first, lengthof(set->has)), ends[0]),
							   unicode_to_utf8(last, ends[1]));
		if (earlier != NULL)
			pfree(earlier);
	}
}

/* No string has a zero byte, so that keeps the brackets from being empty. */
static void
emit_set(Parser *parser, const CharSet *given, bool negated)
{
	CharSet set = {0};
	bool	inverted;
	int		start;

	add_set(parser, &set, given, negated);
	inverted = parser->any_text && set.has_the_rest;
	emit(parser, inverted ? "[^" : "[", false);
	start = parser->out.len;
	for (const unsigned char *c = alphabet(parser); *c != '\0'; c++)
		if (set.has[*c] != inverted)
			appendStringInfo(&parser->out, strchr(WORD, *c) != NULL ? "%c" : "\\%c", *c);
	if (given->ranges != NULL && !given->has_the_rest)
		emit(parser, given->ranges, false);
	emit(parser, parser->out.len == start ? "\\u0000]" : "]", true);
}

static const char *
find_class(const NamedClass *classes, const char *name, size_t length)
{
	for (; classes->name != NULL; classes++)
		if (strlen(classes->name) == length && strncmp(classes->name, name, length) == 0)
			return classes->members;
	return NULL;
}

static void
read_unicode_class(Parser *parser, CharSet *set, bool negated)
{
	bool		braces = skip(parser, "{");
	const char *members;
	size_t		length;

	negated ^= braces && skip(parser, "^");
	length = braces ? strspn(parser->at, LETTERS "_") : strspn(parser->at, "CLMNPSZ") > 0;
	members = find_class(unicode_classes, parser->at, length);
	parser->at += length;
	if (length == 0 || (braces && !skip(parser, "}")))
		reject(parser, "invalid character class range");
	add_class(parser, set, members != NULL ? members : "", negated);
}

/* Reads \d or the like, if that is next. */
static bool
read_escaped_class(Parser *parser, CharSet *set)
{
	unsigned char letter = parser->at[0] == '\\' ? parser->at[1] : 0;
	unsigned char kind = pg_ascii_tolower(letter);

	if (kind == 0 || strchr("dswp", kind) == NULL)
		return false;
	parser->at += 2;
	if (kind == 'p')
		read_unicode_class(parser, set, letter != kind);
	else
		add_class(parser, set,
				  kind == 'd'	? DIGITS
				  : kind == 'w' ? WORD
								: " \t\n\f\r",
				  letter != kind);
	return true;
}

static pg_wchar
read_plain_char(Parser *parser)
{
	const unsigned char *start = (const unsigned char *) parser->at;

	parser->at += pg_utf_mblen(start);
	return utf8_to_unicode(start);
}

static pg_wchar
read_number(Parser *parser, size_t length, int base)
{
	long number = strtol(pnstrdup(parser->at, length), NULL, base);

	parser->at += length;
	return (pg_wchar) Min(number, MAX_CHAR + 1);
}

/* Reads one character, which may be escaped.  The pattern must not be at its end. */
static pg_wchar
read_char(Parser *parser)
{
	size_t length;

	if (!skip(parser, "\\"))
		return read_plain_char(parser);
	length = strspn(parser->at, "01234567");
	if (length > 1 || parser->at[0] == '0')
		return read_number(parser, Min(length, 3), 8);
	if (skip(parser, "x{"))
	{
		length = strspn(parser->at, HEX);
		if (length > 0 && parser->at[length] == '}')
		{
			pg_wchar code = read_number(parser, length, 16);

			parser->at++;
			if (code <= MAX_CHAR)
				return code;
		}
	}
	else if (skip(parser, "x"))
	{
		if (strspn(parser->at, HEX) >= 2)
			return read_number(parser, 2, 16);
	}
	else if (strspn(parser->at, "afnrtv") > 0)
		return strchr("a\af\fn\nr\rt\tv\v", *parser->at++)[1];
	else if (parser->at[0] != '\0' && strchr(LETTERS DIGITS, parser->at[0]) == NULL)
		return read_plain_char(parser);
	reject(parser, "invalid escape sequence");
	return 0;
}

/* Reads [:alpha:] or the like, if that is next. */
static bool
read_posix_class(Parser *parser, CharSet *set)
{
	const char *end = strncmp(parser->at, "[:", 2) == 0 ? strstr(parser->at + 2, ":]") : NULL;
	const char *members;
	bool		negated;

	if (end == NULL)
		return false;
	parser->at += 2;
	negated = skip(parser, "^");
	members = find_class(posix_classes, parser->at, end - parser->at);
	parser->at = end + 2;
	if (members == NULL)
		reject(parser, "invalid character class range");
	else
		add_class(parser, set, members, negated);
	return true;
}

static void
translate_brackets(Parser *parser)
{
	CharSet set = {0};
	bool	negated = skip(parser, "^");

	do
	{
		pg_wchar first;
		pg_wchar last;

		if (parser->at[0] == '\0')
		{
			reject(parser, "missing closing ]");
			return;
		}
		if (read_posix_class(parser, &set) || read_escaped_class(parser, &set))
			continue;
		first = last = read_char(parser);
		if (parser->at[0] == '-' && parser->at[1] != ']' && parser->at[1] != '\0')
		{
			parser->at++;
			last = read_char(parser);
		}
		if (last < first)
			reject(parser, "invalid character class range");
		add_range(parser, &set, first, last);
	} while (!skip(parser, "]"));
	emit_set(parser, &set, negated);
}

static void
emit_char(Parser *parser, pg_wchar c)
{
	CharSet set = {0};

	add_range(parser, &set, c, c);
	emit_set(parser, &set, false);
}

/* Of the flags only "i" matters, as a name has one line and we capture nothing. */
static bool
read_flags(Parser *parser, bool ignores_case)
{
	size_t on = strspn(parser->at, "imsU");

	ignores_case |= memchr(parser->at, 'i', on) != NULL;
	parser->at += on;
	if (skip(parser, "-"))
	{
		size_t off = strspn(parser->at, "imsU");

		ignores_case &= memchr(parser->at, 'i', off) == NULL;
		parser->at += off;
		if (off == 0)
			reject(parser, "invalid or unsupported Perl syntax");
	}
	return ignores_case;
}

static void
open_group(Parser *parser)
{
	bool ignores_case = parser->ignores_case[parser->depth];

	if (skip(parser, "?P<") || skip(parser, "?<"))
	{
		size_t length = strspn(parser->at, WORD);

		parser->at += length;
		if (length == 0 || !skip(parser, ">"))
			reject(parser, "invalid named capture");
	}
	else if (skip(parser, "?"))
	{
		ignores_case = read_flags(parser, ignores_case);
		if (skip(parser, ")"))
		{
			parser->ignores_case[parser->depth] = ignores_case;
			return;
		}
		if (!skip(parser, ":"))
			reject(parser, "invalid or unsupported Perl syntax");
	}
	if (parser->depth == MAX_DEPTH)
		reject(parser, "expression nests too deeply");
	else
		parser->ignores_case[++parser->depth] = ignores_case;
	emit(parser, "(?:", false);
}

/* Reads {2}, {2,} or {2,5}, and returns ours for it.  Any other brace is a literal. */
static const char *
read_bounds(Parser *parser)
{
	size_t		first = parser->at[0] == '{' ? strspn(parser->at + 1, DIGITS) : 0;
	const char *rest = parser->at + 1 + first;
	size_t		second = first > 0 && *rest == ',' ? strspn(rest + 1, DIGITS) : 0;
	long		least;
	long		most;

	if (first == 0 || rest[*rest == ',' ? 1 + second : 0] != '}')
		return NULL;
	least = strtol(parser->at + 1, NULL, 10);
	most = second > 0 ? strtol(rest + 1, NULL, 10) : least;
	parser->at = strchr(rest, '}') + 1;
	if (most < least || most > MAX_RE2_REPEAT)
		reject(parser, "invalid repeat count");
	else if (parser->any_text && most > MAX_REPEAT)
		reject(parser, "repeat count is too large");
	if (*rest == ',' && (second == 0 || most > MAX_REPEAT))
		return psprintf("{%ld,}", Min(least, MAX_REPEAT));
	return psprintf("{%ld,%ld}", Min(least, MAX_REPEAT), Min(most, MAX_REPEAT));
}

/* Translates a repetition, if that is next.  Whether it is greedy makes no difference. */
static bool
translate_repetition(Parser *parser)
{
	const char *ours =
		strchr("*+?", parser->at[0]) ? pnstrdup(parser->at++, 1) : read_bounds(parser);

	if (ours == NULL)
		return false;
	if (!parser->can_repeat)
		reject(parser, "missing argument to repetition operator");
	skip(parser, "?");
	emit(parser, ours, false);
	return true;
}

static void
translate_next(Parser *parser)
{
	CharSet set = {0};

	if (skip(parser, "("))
		open_group(parser);
	else if (skip(parser, ")"))
	{
		if (parser->depth == 0)
			reject(parser, "unexpected )");
		else
			parser->depth--;
		emit(parser, ")", true);
	}
	else if (skip(parser, "["))
		translate_brackets(parser);
	else if (skip(parser, "|"))
		emit(parser, "|", false);
	else if (skip(parser, "."))
		emit(parser, ".", true);
	else if (skip(parser, "^") || skip(parser, "\\A"))
		emit(parser, "(?:^)", true);
	else if (skip(parser, "$") || skip(parser, "\\z"))
		emit(parser, "(?:$)", true);
	else if (skip(parser, "\\b"))
		emit(parser, "(?:\\y)", true);
	else if (skip(parser, "\\B"))
		emit(parser, "(?:\\Y)", true);
	else if (skip(parser, "\\Q"))
	{
		while (parser->at[0] != '\0' && !skip(parser, "\\E"))
			emit_char(parser, read_plain_char(parser));
	}
	else if (read_escaped_class(parser, &set))
		emit_set(parser, &set, false);
	else if (!translate_repetition(parser))
		emit_char(parser, read_char(parser));
}

char *
translate_re2(const char *pattern, bool any_text, const char **problem)
{
	Parser parser = {pattern, any_text};

	initStringInfo(&parser.out);
	emit(&parser, "^(?:", false);
	while (parser.at[0] != '\0')
		translate_next(&parser);
	if (parser.depth > 0)
		reject(&parser, "missing closing )");
	emit(&parser, ")$", false);
	*problem = parser.problem;
	return parser.problem == NULL ? parser.out.data : NULL;
}
