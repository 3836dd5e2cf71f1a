/* Where a hook leaves its event when the daemon cannot be told. One file is one event. */
#ifndef GPUTALLY_API_SPOOL_H
#define GPUTALLY_API_SPOOL_H

#include "api/event.h"

#define SPOOL_LIMIT 10000 /* events */

/* The spool belongs in the state directory, where it outlasts a reboot. A client knows only the
 * socket, so the daemon links SOCKET.spool to it. A client that finds no such link, and no
 * configuration that says where the state is, makes SOCKET.spool a folder, which the daemon also
 * reads. */
#define SPOOL_FOLDER "spool"
#define SPOOL_SUFFIX ".spool"

/* Makes the folder if need be. The event is on disk when this returns. */
int spool_write(const char *folder, const struct job_event *event, struct error *err);

/* Counts the events that wait, and the files that were set aside. Fails with errno set. */
int spool_count(const char *folder, int *waiting, int *bad);

/* Passes each event in `folder` to apply(), oldest first, then calls commit(), and removes the
 * files only if that returns 0. A file that is no event is renamed to end in .bad, and logged.
 *
 * Returns -1 if events are left for another call because a read or an allocation failed, here or in
 * apply(): a newer event must not overtake them. A file that cannot be read for a minute is bad. */
int spool_replay(const char *folder, int (*apply)(const struct job_event *event, void *arg),
                 int (*commit)(void *arg), void *arg);

#endif
