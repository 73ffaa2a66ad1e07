/*
 * seek_target.c
 *	  Reading where a group is to start: 'earliest', 'latest' or a time.
 */
#include "postgres.h"

#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "group/seek_target.h"
#include "util/args.h"

#define DIGITS "0123456789"

static char *
trim_spaces(char *string)
{
	size_t length = strlen(string);

	while (length > 0 && scanner_isspace(string[length - 1]))
		string[--length] = '\0';
	while (scanner_isspace(*string))
		string++;
	return string;
}

/* Whether 05/01/2030 is in January or in May would depend on the session's DateStyle. */
static bool
starts_with_day_or_month(const char *string)
{
	size_t digits = strspn(string, DIGITS);

	return (digits == 1 || digits == 2) && string[digits] != '\0' &&
		   strchr("/.- ", string[digits]) != NULL && isdigit((unsigned char) string[digits + 1]);
}

/*
 * timestamptz_in finds a date in many things that are meant as an offset, such
 * as 150101, 20150101, 1999.008 and J2451187.  So digits count as a time only
 * in a form that no number has.
 */
static bool
is_plainly_a_time(const char *string)
{
	int	 numbers = 0;
	bool has_year = false;
	bool has_packed_date = false;
	bool has_letter = false;
	bool has_colon = strchr(string, ':') != NULL;

	while (*string != '\0')
	{
		size_t digits = strspn(string, DIGITS);

		numbers += digits > 0;
		has_year |= digits == strlen("2030");
		has_packed_date |= digits == strlen("20300131");
		has_letter |= isalpha((unsigned char) *string) != 0;
		string += Max(digits, 1);
	}

	/* In order: "now", "today 12:00", "2030-01-31" or "31 Jan 2030", and "20300131T1200". */
	return numbers == 0 || (has_letter && has_colon) ||
		   (has_year && (numbers >= 3 || has_letter)) ||
		   (has_packed_date && numbers >= 2 && (has_letter || has_colon));
}

static Datum
parse_time(const void *string)
{
	return DirectFunctionCall3(timestamptz_in, CStringGetDatum(string),
							   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
}

TimestampTz
seek_target_arg(FunctionCallInfo fcinfo, int n, const char *name)
{
	char *target = trim_spaces(required_string(fcinfo, n, name));
	Datum time;

	if (pg_strcasecmp(target, "earliest") == 0)
		return SEEK_EARLIEST;
	if (pg_strcasecmp(target, "latest") == 0)
		return SEEK_LATEST;
	if (starts_with_day_or_month(target) || !is_plainly_a_time(target) ||
		!parse_or_fail(parse_time, target, &time))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("invalid %s \"%s\"", name, target),
				 errhint("Use 'earliest', 'latest', a time such as '2030-01-31 12:00+00', or a "
						 "timestamptz such as now() - interval '1 hour'. For an offset, use "
						 "topics.commit_offset().")));
	return DatumGetTimestampTz(time);
}
