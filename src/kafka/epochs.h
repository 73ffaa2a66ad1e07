/*
 * epochs.h
 *	  Leader epochs, which are the server's timelines.
 */
#ifndef TOPICS_KAFKA_EPOCHS_H
#define TOPICS_KAFKA_EPOCHS_H

/* Notes where every partition ends, if this timeline is new.  Makes its own transaction. */
extern void record_epoch_starts(void);

#endif
