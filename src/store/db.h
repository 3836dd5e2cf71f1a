/* SQL, on SQLite or PostgreSQL, for ledgers and policy's journal. Parameters are written ? or ?N.
 *
 * Errors stick: after the first, every call does nothing and finds no rows, until db_finish()
 * reports it. So a transaction reads as a list of steps with one check at its end. */
#ifndef GPUTALLY_STORE_DB_H
#define GPUTALLY_STORE_DB_H

#include "store/orders.h"

enum column_type {
    COLUMN_INT,        /* int64_t; NULL stands for `null_value` */
    COLUMN_REAL,       /* double */
    COLUMN_TEXT,       /* char[size]; NULL stands for empty */
    COLUMN_TEXT_OWNED, /* char *, from malloc */
    COLUMN_SERIES,     /* struct series */
    COLUMN_NUMBERS,    /* a struct of int64_t, as db_parse_numbers() reads it; or NULL */
    COLUMN_VERDICT,    /* enum verdict, by name */
};

#define NEVER_NULL INT64_MIN

/* Where a column's value lies in a struct. A list of them ends with a NULL name. */
struct column {
    const char *name;
    enum column_type type;
    size_t offset, size;
    int64_t null_value;
};

struct value {
    enum {
        VALUE_NULL,
        VALUE_INT,
        VALUE_REAL,
        VALUE_TEXT
    } type;
    int64_t integer;
    double real;
    const char *text;
};

/* An engine's statement begins with this. */
struct query {
    struct store *store;
    char *sql;
    size_t length;
    const void *tag; /* see db_tagged() */
};

/* Only reset(), release(), finish() and close() are called on a store that has failed. */
struct sql_engine {
    bool remote; /* a server, from which rows are dear to fetch */
    void (*script)(struct store *store, const char *sql);
    /* NULL if it fails. With a `table`, `sql` inserts one row into those `columns` of it. */
    struct query *(*prepare)(struct store *store, const char *sql, const char *table,
                             const char *columns);
    void (*bind)(struct query *query, int at, const struct value *value);
    bool (*step)(struct query *query);
    void (*reset)(struct query *query);
    void (*release)(struct query *query);
    bool (*is_null)(struct query *query, int column);
    int64_t (*integer)(struct query *query, int column);
    double (*real)(struct query *query, int column);
    const char *(*text)(struct query *query, int column);
    void (*begin)(struct store *store, bool to_write);
    /* Commits any open transaction, or rolls it back if the store has failed. */
    void (*finish)(struct store *store);
    /* Removes old versions of rows from where they linger, as far as it can without waiting. */
    void (*scrub)(struct store *store);
    void (*close)(struct store *store);
};

/* A released step is never edited: a change of format is a new step at the end. Its two lists of
 * statements end with NULL, and the second may be absent. */
struct schema_step {
    const char *const *lists[2];
};

/* A kind of database, and the steps from each version of it to the next. */
struct schema {
    const char *noun;   /* for messages */
    const char *remedy; /* for damage */
    int application_id; /* what marks an SQLite file as one */
    int busy_ms;        /* for which a writer to such a file waits for another */
    int cache_kib, reader_cache_kib;
    const struct schema_step *steps;
    int64_t version; /* the number of steps */
};

/* See store/tail.h. */
struct tail {
    int fd;            /* 0 until it is opened */
    bool usable;       /* it has everything since the commit below */
    size_t first, end; /* of the records that follow that commit, in words */
    usec_t turned;     /* when their half was begun, in book time */
    usec_t book;
    int64_t last_fact;
};

struct store {
    const struct schema *schema;
    const struct sql_engine *engine;
    void *connection;
    char *path; /* or what stands for it in messages */
    char id[LEDGER_ID_SIZE];
    bool hub; /* it holds copies of many nodes' ledgers */
    bool log_is_long;
    bool damaged; /* so nothing more is written */
    bool failed;
    bool refusal; /* the failure was that rows broke a constraint or a range */
    struct error failure;
    ARRAY(struct query *) queries;
    struct tail tail;
    struct orders orders;
    usec_t dropping_from; /* where store_prune() goes on with the minutes; 0 between its passes */
    bool owes_scrub;      /* a hub's log may have the name of a forgotten user */
};

struct store *db_create(const struct sql_engine *engine, const struct schema *schema,
                        const char *path, struct error *err);
/* Gives back the store, or closes it if db_finish() fails. */
struct store *db_finish_opening(struct store *store, struct error *err);

/* Between transactions only. Each is prepared again when it is next needed. */
void db_release_queries(struct store *store);

void db_fail(struct store *store, const char *format, ...) PRINTF_LIKE(2, 3);
void db_fail_refused(struct store *store, const char *why);
void db_fail_memory(struct store *store);
void db_fail_damaged(struct store *store, const char *what);

/* Runs statements that are used once. */
void db_script(struct store *store, const char *sql);

/* Everything up to db_finish() sees the store as it is at one moment. */
void db_begin_reading(struct store *store);
void db_begin_writing(struct store *store);

/* The statement for `sql`, prepared once and reset for reuse. */
struct query *db_prepare(struct store *store, const char *sql);
/* For a statement whose text is dear to build. db_tagged() gives the one that was prepared with
 * that tag, which is the address of anything static; or NULL. */
struct query *db_prepare_tagged(struct store *store, const char *sql, const void *tag);
struct query *db_tagged(const struct store *store, const void *tag);
/* As db_prepare(), and binds `count` int64_t values to its first parameters. */
struct query *db_bind(struct store *store, const char *sql, const int64_t *values, size_t count);
#define DB_QUERY(store, sql, ...)                                                                  \
    db_bind(store, sql, (const int64_t[]){__VA_ARGS__},                                            \
            sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))
/* As db_prepare(), and binds the arguments. `types` has a letter for each: i for an int64_t, n for
 * an int, and t for text, of which NULL is stored as empty. */
struct query *db_query(struct store *store, const char *sql, const char *types, ...);
/* Steps such a statement once. Gives the first column of its first row, or else 0. */
#define DB_RUN(store, ...) db_integer(store, db_query(store, __VA_ARGS__), 0)
/* A statement that adds a row to the table each time that it is bound and run, by the engine's
 * quickest means. Commas separate the `columns`. */
struct query *db_loader(struct store *store, const char *table, const char *columns);

/* Parameters count from 1. One that the statement does not have is passed over. */
void db_set(struct query *query, int at, const struct value *value);
void db_set_int(struct query *query, int at, int64_t integer);
void db_set_text(struct query *query, int at, const char *text); /* which may be NULL */

/* Steps it. False at its end, or on an error. */
bool db_row(struct store *store, struct query *query);
/* Runs it to its end, after which it can be bound and run again. */
void db_run(struct store *store, struct query *query);
/* The first column of its first row, or `otherwise`. */
int64_t db_integer(struct store *store, struct query *query, int64_t otherwise);

/* Columns of the present row count from 0. NULL reads as 0, or as a NULL pointer. */
bool db_is_null(struct query *query, int column);
int64_t db_int(struct query *query, int column);
double db_real(struct query *query, int column);
const char *db_text(struct query *query, int column);
const char *db_text_or_empty(struct query *query, int column);

/* Commits any open transaction, or after an error rolls it back and reports that error. */
int db_finish(struct store *store, struct error *err);

#define DB_SQL_SIZE 4096
/* Appends `format`, with the column's name for each @, for each column, with commas between. */
void db_list(char sql[DB_SQL_SIZE], const struct column *columns, const char *format);

/* Move a struct to parameters, or from result columns, starting at `first`. Return the next. */
int db_put(struct query *query, int first, const struct column *columns, const void *from);
int db_get(struct query *query, int first, const struct column *columns, void *to);

/* Reads a list such as "12,,7" into `size` bytes of int64_t. What is left out is 0, and what a
 * later release has added is passed over. With NULL for `numbers`, it only checks. */
int db_parse_numbers(const char *text, int64_t *numbers, size_t size);

#endif
