/* Whether a line that was written to a job's output can be read there now. The path is its user's
 * to steer, so the caller must have that user's rights and no more. These calls can block. */
#ifndef GPUTALLY_POLICY_READBACK_H
#define GPUTALLY_POLICY_READBACK_H

#define READBACK_MIB 64 /* of a file's end that is searched */

enum readback {
    READBACK_READABLE,
    READBACK_NO_FILE,
    READBACK_DENIED,
    READBACK_DISCARDS,
    READBACK_CLOSED,
    READBACK_UNREAD,
    READBACK_ABSENT,
    READBACK_FAILED,
};

/* For a regular file. With an empty `line`, it says whether one could be read there. */
enum readback readback_file(const char *path, const char *line);
/* The same for a process's descriptor under /proc, which may also be a terminal or a pipe. Those
 * keep nothing, so they count if they are still open and all that was written has been taken. */
enum readback readback_stream(const char *path, const char *line);

/* Words that follow the output's name, as in "does not exist". */
const char *readback_problem(enum readback result);

#endif
