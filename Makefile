# To build in another directory, run "make -f path/to/Makefile" there.  Only
# sources are looked up here, so that objects built in place never leak in.
override srcdir := $(patsubst %/,%,$(dir $(firstword $(MAKEFILE_LIST))))
override VPATH =
vpath %.c $(srcdir)
vpath %.control $(srcdir)
find = $(sort $(patsubst $(srcdir)/%,%,$(wildcard $(addprefix $(srcdir)/,$(1)))))

EXTENSION = pg_topics
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(srcdir)/pg_topics.control)

# In dependency order: a module uses only those before it.
LAYERS = util partitioner batch meta cluster store read write group maintenance pipeline table admin admin/dump admin/mirror report cluster/admin kafka/protocol kafka/process kafka/server kafka/auth kafka/records kafka/topics kafka/coordinator kafka/transactions kafka/cluster kafka/relay kafka

MODULE_big = pg_topics
OBJS := $(patsubst %.c,%.o,$(call find,src/*.c src/*/*.c src/*/*/*.c))
INSTALL_FILE = pg_topics--$(EXTVERSION).sql
UPDATE_FILE = pg_topics--0.1.0--$(EXTVERSION).sql
DATA_built = $(INSTALL_FILE) $(UPDATE_FILE)
INSTALL_SQL = src/pg_topics.sql $(foreach layer,$(LAYERS),$(call find,src/$(layer)/*.sql)) \
	src/pg_topics_end.sql
LATE_UPDATE_SQL = src/pg_topics_end.sql $(call find,src/update/0.1.0/*.after.sql)
EARLY_UPDATE_SQL = src/update/begin.sql $(filter-out %.after.sql,$(call find,src/update/0.1.0/*.sql))
EXTRA_CLEAN = $(OBJS:.o=.d)

# Export entry points only, as PostgreSQL 16 and later do by themselves.
PG_CPPFLAGS = -I$(srcdir)/src '-DPGDLLEXPORT=__attribute__((visibility("default")))'
PG_CPPFLAGS += '-DTOPICS_VERSION="$(EXTVERSION)"' -include postgres.h -include compat.h
PG_CFLAGS = -fvisibility=hidden
SHLIB_LINK = -llz4 -lzstd -lz -lsnappy -lssl -lcrypto

REGRESS = $(basename $(notdir $(call find,sql/*.sql)))
REGRESS_OPTS = --load-extension=pg_topics --encoding=UTF8 --no-locale
ISOLATION = $(basename $(notdir $(call find,test/specs/*.spec)))
ISOLATION_OPTS = --load-extension=pg_topics --encoding=UTF8 --no-locale --inputdir=$(srcdir)/test
NO_INSTALLCHECK = 1

# Nothing here gains from JIT inlining, and bitcode would need clang.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# The server's compiler may have been newer than ours; gcc learnt this flag in 14.
override CFLAGS := $(filter-out -Wmissing-variable-declarations,$(CFLAGS))

$(OBJS): %.o: %.c $(srcdir)/Makefile
	@$(MKDIR_P) $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) -MMD -MP -c -o $@ $<

-include $(OBJS:.o=.d)

src/meta/extension_version.o: $(srcdir)/pg_topics.control

in_source = $(addprefix $(srcdir)/,$(1))
print_install_sql = cat $(call in_source,$(INSTALL_SQL))
print_update_sql = cat $(call in_source,$(EARLY_UPDATE_SQL)) && \
	awk -f $(call in_source,src/update/replay.awk $(filter-out %_end.sql,$(INSTALL_SQL))) && \
	cat $(call in_source,$(LATE_UPDATE_SQL))

$(INSTALL_FILE): $(call in_source,$(INSTALL_SQL))
	$(print_install_sql) > $@

$(UPDATE_FILE): $(call in_source,$(EARLY_UPDATE_SQL) src/update/replay.awk $(INSTALL_SQL) $(LATE_UPDATE_SQL))
	($(print_update_sql)) > $@

# As PGXS's own rule, but each test gets a fresh database.
installcheck:
	@for test in $(REGRESS); do $(pg_regress_installcheck) $(REGRESS_OPTS) $$test || exit; done
	@for test in $(ISOLATION); do $(pg_isolation_regress_installcheck) $(ISOLATION_OPTS) $$test || exit; done

# The archive for PGXN, of what is committed.
DIST = $(EXTENSION)-$(EXTVERSION)
.PHONY: dist
dist:
	git -C $(srcdir) archive --prefix=$(DIST)/ --output="$(CURDIR)/$(DIST).zip" HEAD

# For tools that parse the sources: one preprocessor flag a line.
.PHONY: print-cppflags print-install-sql
print-cppflags:
	@printf '%s\n' $(CPPFLAGS)

print-install-sql:
	@$(print_install_sql)
