/*
 * launcher.h
 *	  The process that starts maintenance and dispatchers in databases that nobody is using.
 */
#ifndef TOPICS_LAUNCHER_H
#define TOPICS_LAUNCHER_H

/* Registers the launcher, if the library is being preloaded. */
/* Whether the server has one, which takes preloading the library. */
extern bool launcher_is_registered;

extern void launcher_init(void);

extern PGDLLEXPORT void topics_launcher_main(Datum arg);

#endif
