/* The columns of a CSV log that `gputally judge` reads. A vendor lists those of its own tool. */
#ifndef GPUTALLY_GPU_LOG_H
#define GPUTALLY_GPU_LOG_H

enum log_field {
    LOG_USE, /* from 0 to 1, as are the next two */
    LOG_ENCODER,
    LOG_DECODER,
    LOG_MEMORY,   /* bytes */
    LOG_CAPACITY, /* bytes */
    LOG_POWER,    /* watts */
    LOG_LIMIT,    /* watts */
    LOG_CORES,
    LOG_SMS,        /* from 0 to 1 */
    LOG_IDLE_POWER, /* watts */
    LOG_NUMBERS,    /* the rest are text */
    LOG_TIME = LOG_NUMBERS,
    LOG_NODE,
    LOG_GPU,
    LOG_MODEL,
    LOG_STATE,
    LOG_FIELDS,
};

/* Of several columns for one field, the one that is listed first is read. */
struct log_column {
    const char *name;
    enum log_field field;
    double unit; /* of a number that has none beside it */
};

struct log_form {
    const char *command;              /* that writes such a log */
    const struct log_column *columns; /* the last has no name */
};

#endif
