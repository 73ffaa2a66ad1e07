/*
 * step.c
 *	  What the parts of a mirror's step have in common.
 */
#include "postgres.h"

#include "admin/mirror/step.h"
#include "read/wakeup.h"
#include "store/maintenance_request.h"

void
step_changed_topic(MirrorStep *step)
{
	topic_changed(step->topic);
	step->topic = topic_latest(step->topic);
	maintenance_at_commit(step->topic->id, step->topic->relid);
	wakeup_at_end(step->topic->id);
}

void
refuse_source(const MirrorStep *step, int sqlstate, const char *problem)
{
	ereport(ERROR, (errcode(sqlstate),
					errmsg("topic \"%s\" on server \"%s\" does not continue the copy here",
						   step->source.topic, step->source.server),
					errdetail_internal("%s", problem),
					errhint("If that server is a standby that lags, try again. To copy its topic "
							"afresh, drop the one here.")));
}

void
refuse_target(const MirrorStep *step, const char *problem)
{
	ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot mirror into topic \"%s\"", step->source.topic),
					errdetail_internal("%s", problem),
					errhint("If the application has switched to this server, stop mirroring. To "
							"copy the source's topic afresh, drop the one here.")));
}
