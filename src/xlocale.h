/*
 * xlocale.h
 *	  Stands in for a header that glibc dropped in 2.26.
 *
 * The headers of a PostgreSQL 18 that was built on an older glibc, as
 * conda-forge's is, still include it.
 */
#if __has_include_next(<xlocale.h>)
#include_next <xlocale.h>
#endif
