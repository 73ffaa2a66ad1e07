/*
 * survey.h
 *	  How a broker learns of the others, and of the controller's group leases.
 */
#ifndef TOPICS_KAFKA_SURVEY_H
#define TOPICS_KAFKA_SURVEY_H

#include "kafka/process/clock.h"

/* In the listener: has the survey worker run one when it is due.  Returns when to call again. */
extern Millis survey_schedule(void);

extern void survey_run(void);

#endif
