/* The error convention: a call that can fail returns -1 or NULL and leaves one line, fit to show a
 * person, in the struct error that the caller passed. That pointer may be NULL. */
#ifndef GPUTALLY_UTIL_ERROR_H
#define GPUTALLY_UTIL_ERROR_H

#include <errno.h>

#ifndef PRINTF_LIKE
#define PRINTF_LIKE(format_arg, first_arg) __attribute__((format(printf, format_arg, first_arg)))
#endif

struct error {
    char text[512];
};

/* The arguments may include err->text itself, to add context. errno is kept. */
void error_format(struct error *err, int errnum, const char *format, ...) PRINTF_LIKE(3, 4);

/* These are macros so that compilers and analysers can see the -1. */
#define error_set(err, ...)   (error_format(err, 0, __VA_ARGS__), error_failure())
#define error_errno(err, ...) (error_format(err, errno, __VA_ARGS__), error_failure())
#define error_memory(err)     error_set(err, "out of memory")
/* For a function that returns an HTTP status. */
#define error_status(err, status, ...) (error_format(err, 0, __VA_ARGS__), (status))

static inline int error_failure(void)
{
    return -1;
}

#endif
