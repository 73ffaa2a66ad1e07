EXTENSION = pg_topics
EXTVERSION = $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" pg_topics.control)

# In dependency order: a module uses only those before it.
LAYERS = partitioner batch catalog log group maintenance table admin report kafka

MODULE_big = pg_topics
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c src/*/*.c)))
DATA_built = pg_topics--$(EXTVERSION).sql
INSTALL_SQL = src/pg_topics.sql $(foreach layer,$(LAYERS),$(sort $(wildcard src/$(layer)/*.sql))) \
	src/pg_topics_end.sql

# Export entry points only, as PostgreSQL 16 and later do by themselves.
PG_CPPFLAGS = -Isrc '-DPGDLLEXPORT=__attribute__((visibility("default")))'
PG_CFLAGS = -fvisibility=hidden
SHLIB_LINK = -llz4 -lzstd -lz -lsnappy

REGRESS = $(sort $(basename $(notdir $(wildcard sql/*.sql))))
REGRESS_OPTS = --load-extension=pg_topics --encoding=UTF8 --no-locale

# Nothing here gains from JIT inlining, and bitcode would need clang.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

$(OBJS): $(wildcard src/*.h src/*/*.h)

$(DATA_built): $(INSTALL_SQL)
	cat $^ > $@
