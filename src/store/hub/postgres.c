/* Values travel as text. A statement is sent when it is first stepped, and its rows are all fetched
 * then. A loader's rows are gathered, and sent by COPY ahead of the next statement that could read
 * them. */
#include "store/hub/postgres.h"

#include <inttypes.h>
#include <libpq-fe.h>
#include <poll.h>
#include <stdio.h>

#include "util/text.h"

#define MOST_PARAMETERS 128
#define COPY_SIZE       (1 << 20)

enum {
    INT8_OID = 20,
    TEXT_OID = 25,
    FLOAT8_OID = 701,
};

struct connection {
    PGconn *server;
    usec_t patience;
    bool lost;
    size_t gathered; /* bytes, by all loaders */
};

struct statement {
    struct query query;
    char *command;  /* with $N for parameters; or the COPY of a loader */
    char table[64]; /* a loader's; else empty */
    int count;
    Oid types[MOST_PARAMETERS];
    ARRAY(char) values[MOST_PARAMETERS]; /* each with its NUL; empty for NULL */
    ARRAY(char) gathered;
    PGresult *result;
    int row;
};

static void fail(struct store *store, const char *message)
{
    char line[300];

    /* The lines after the first may quote a row, and with it a user's text. */
    snprintf(line, sizeof(line), "%.*s", (int)strcspn(message, "\n"), message);
    db_fail(store, "%s: %s", store->path, text_printable(line, sizeof(line), line));
}

static void lose(struct store *store, const char *why)
{
    struct connection *connection = store->connection;

    fail(store, why ? why : PQerrorMessage(connection->server));
    connection->lost = true;
}

/* Sends what is waiting, and waits until a result can be taken. */
static bool await(struct store *store, usec_t deadline)
{
    struct connection *connection = store->connection;
    PGconn *server = connection->server;
    int unsent = 0;

    while (!connection->lost && ((unsent = PQflush(server)) > 0 || PQisBusy(server))) {
        struct pollfd line = {PQsocket(server), unsent > 0 ? POLLIN | POLLOUT : POLLIN, 0};
        int ready = unsent < 0 ? 1 : poll(&line, 1, clock_ms_until(deadline));

        if (ready == 0)
            lose(store, "the server has not answered in time");
        else if (unsent < 0 || !PQconsumeInput(server))
            lose(store, NULL);
    }
    return !connection->lost;
}

/* The last result of what has been sent, to be cleared; or NULL if it failed. */
static PGresult *collect(struct store *store, bool sent)
{
    struct connection *connection = store->connection;
    usec_t deadline = clock_boot() + connection->patience;
    PGresult *last = NULL, *next;
    bool good = sent;

    if (!sent)
        lose(store, connection->lost ? "the connection has been lost" : NULL);
    while (await(store, deadline) && (next = PQgetResult(connection->server))) {
        PQclear(last);
        last = next;
        if (PQresultStatus(last) == PGRES_COPY_IN)
            break;
        if (PQresultStatus(last) != PGRES_COMMAND_OK && PQresultStatus(last) != PGRES_TUPLES_OK) {
            const char *message = PQresultErrorField(last, PG_DIAG_MESSAGE_PRIMARY);
            const char *state = PQresultErrorField(last, PG_DIAG_SQLSTATE);

            /* Classes 21 to 23: cardinality, data and integrity. */
            if (message && state && state[0] == '2' && strchr("123", state[1]))
                db_fail_refused(store, message);
            fail(store, message ? message : PQresultErrorMessage(last));
            good = false;
        }
    }
    if (good && !connection->lost)
        return last;
    PQclear(last);
    return NULL;
}

static PGresult *ask(struct store *store, const char *sql)
{
    struct connection *connection = store->connection;

    return collect(store, !connection->lost && PQsendQuery(connection->server, sql));
}

static void send_gathered(struct store *store)
{
    struct connection *connection = store->connection;

    ARRAY_FOREACH(query, &store->queries) {
        struct statement *loader = (struct statement *)*query;
        PGresult *ready =
            loader->gathered.count > 0 && !store->failed ? ask(store, loader->command) : NULL;

        if (ready)
            PQclear(collect(store, PQputCopyData(connection->server, loader->gathered.at,
                                                 (int)loader->gathered.count) == 1 &&
                                       PQputCopyEnd(connection->server, NULL) == 1));
        PQclear(ready);
        array_free(&loader->gathered);
    }
    connection->gathered = 0;
}

static void script(struct store *store, const char *sql)
{
    send_gathered(store);
    if (!store->failed)
        PQclear(ask(store, sql));
}

static void release(struct query *query)
{
    struct statement *statement = (struct statement *)query;

    for (int i = 0; i < MOST_PARAMETERS; i++)
        array_free(&statement->values[i]);
    array_free(&statement->gathered);
    PQclear(statement->result);
    free(statement->command);
    free(statement);
}

/* As in SQLite, a bare ? is one more than the highest number so far. */
static void number_parameters(struct statement *statement, const char *sql, char *out, size_t size)
{
    for (*out = '\0'; *sql;) {
        size_t plain = strcspn(sql, "?");
        char *after;

        text_append(out, size, "%.*s", (int)plain, sql);
        if (!sql[plain])
            return;
        sql += plain + 1;

        int number = statement->count + 1;
        if (*sql >= '1' && *sql <= '9') {
            number = (int)strtol(sql, &after, 10);
            sql = after;
        }
        statement->count = (int)max64(statement->count, number);
        text_append(out, size, "$%d", number);
    }
}

static struct query *prepare(struct store *store, const char *sql, const char *table,
                             const char *columns)
{
    struct statement *statement = calloc(1, sizeof(*statement));
    char command[2 * DB_SQL_SIZE];

    if (!statement) {
        db_fail_memory(store);
        return NULL;
    }
    number_parameters(statement, sql, command, sizeof(command));
    TEXT_COPY(statement->table, table);
    if (table)
        snprintf(command, sizeof(command), "COPY %s (%s) FROM STDIN", table, columns);
    for (int i = 0; i < MOST_PARAMETERS; i++)
        statement->types[i] = TEXT_OID;
    if (statement->count <= MOST_PARAMETERS && (statement->command = strdup(command)))
        return &statement->query;
    db_fail_memory(store);
    release(&statement->query);
    return NULL;
}

static void bind(struct query *query, int at, const struct value *value)
{
    struct statement *statement = (struct statement *)query;
    const char *text = value->text;
    char number[32];

    if (at-- > statement->count)
        return;
    statement->types[at] = value->type == VALUE_INT    ? INT8_OID
                           : value->type == VALUE_REAL ? FLOAT8_OID
                                                       : TEXT_OID;
    statement->values[at].count = 0;
    if (value->type == VALUE_NULL)
        return;
    if (value->type == VALUE_INT)
        snprintf(number, sizeof(number), "%" PRId64, value->integer);
    else if (value->type == VALUE_REAL)
        snprintf(number, sizeof(number), "%.17g", value->real);
    if (value->type != VALUE_TEXT)
        text = number;

    size_t size = strlen(text) + 1;
    if (array_reserve(&statement->values[at], size) < 0)
        db_fail_memory(query->store);
    else
        memcpy(statement->values[at].at, text, statement->values[at].count = size);
}

static void gather(struct statement *loader)
{
    struct store *store = loader->query.store;
    struct connection *connection = store->connection;
    size_t room = 0, before = loader->gathered.count;

    for (int i = 0; i < loader->count; i++)
        room += 2 * loader->values[i].count + 3;
    if (array_reserve(&loader->gathered, room) < 0) {
        db_fail_memory(store);
        return;
    }

    char *next = loader->gathered.at + before;
    for (int i = 0; i < loader->count; i++) {
        if (loader->values[i].count == 0)
            next = stpcpy(next, "\\N");
        for (const char *c = loader->values[i].at; loader->values[i].count > 0 && *c; c++) {
            bool special = *c == '\\' || *c == '\t' || *c == '\n' || *c == '\r';

            if (special)
                *next++ = '\\';
            *next++ = (char)(*c == '\n' ? 'n' : *c == '\r' ? 'r' : *c == '\t' ? 't' : *c);
        }
        *next++ = i + 1 < loader->count ? '\t' : '\n';
    }
    loader->gathered.count = (size_t)(next - loader->gathered.at);
    if ((connection->gathered += loader->gathered.count - before) > COPY_SIZE)
        send_gathered(store);
}

static bool names_loaded_table(const struct statement *statement)
{
    ARRAY_FOREACH(query, &statement->query.store->queries) {
        const struct statement *loader = (const struct statement *)*query;

        if (loader->gathered.count > 0 && strstr(statement->command, loader->table))
            return true;
    }
    return false;
}

static bool step(struct query *query)
{
    struct statement *statement = (struct statement *)query;
    struct connection *connection = query->store->connection;
    const char *values[MOST_PARAMETERS];

    if (statement->table[0]) {
        gather(statement);
        return false;
    }
    if (!statement->result) {
        if (connection->gathered > 0 && names_loaded_table(statement))
            send_gathered(query->store);
        if (query->store->failed)
            return false;
        for (int i = 0; i < statement->count; i++)
            values[i] = statement->values[i].count > 0 ? statement->values[i].at : NULL;
        statement->result =
            collect(query->store,
                    !connection->lost &&
                        PQsendQueryParams(connection->server, statement->command, statement->count,
                                          statement->types, values, NULL, NULL, 0));
        statement->row = -1;
    }
    return statement->result && ++statement->row < PQntuples(statement->result);
}

static void reset(struct query *query)
{
    struct statement *statement = (struct statement *)query;

    PQclear(statement->result);
    statement->result = NULL;
}

static bool is_null(struct query *query, int column)
{
    const struct statement *statement = (const struct statement *)query;

    return PQgetisnull(statement->result, statement->row, column);
}

static const char *text(struct query *query, int column)
{
    const struct statement *statement = (const struct statement *)query;

    return is_null(query, column) ? NULL : PQgetvalue(statement->result, statement->row, column);
}

static int64_t integer(struct query *query, int column)
{
    const char *digits = text(query, column);

    return digits ? strtoll(digits, NULL, 10) : 0;
}

static double real(struct query *query, int column)
{
    const char *digits = text(query, column);

    return digits ? strtod(digits, NULL) : 0;
}

static void begin(struct store *store, bool to_write)
{
    script(store, to_write ? "BEGIN" : "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
}

static void finish(struct store *store)
{
    struct connection *connection = store->connection;

    if (!connection)
        return;
    send_gathered(store);
    if (!connection->lost && PQtransactionStatus(connection->server) != PQTRANS_IDLE)
        PQclear(ask(store, store->failed ? "ROLLBACK" : "COMMIT"));
}

/* Autovacuum will. */
static void scrub(struct store *store)
{
    (void)store;
}

static void disconnect(struct store *store)
{
    struct connection *connection = store->connection;

    if (connection)
        PQfinish(connection->server);
    free(connection);
}

const struct sql_engine postgres_engine = {true,  script,  prepare, bind,    step,
                                           reset, release, is_null, integer, real,
                                           text,  begin,   finish,  scrub,   disconnect};

void postgres_set_patience(struct store *store, usec_t patience)
{
    struct connection *connection = store->connection;

    if (connection)
        connection->patience = patience;
}

static void ignore_notice(void *unused, const char *message)
{
    (void)unused;
    (void)message;
}

void postgres_connect(struct store *store, const char *url)
{
    const char *const names[] = {"connect_timeout", "fallback_application_name", "dbname",
                                 "client_encoding", NULL};
    const char *const values[] = {"5", "gputally-hub", url, "UTF8", NULL};
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    struct connection *connection;

    /* libpq's own message would repeat the URL, password and all. */
    if (!options) {
        db_fail(store, "%s: libpq cannot read the URL", store->path);
        return;
    }
    PQconninfoFree(options);
    if (!(connection = store->connection = calloc(1, sizeof(*connection)))) {
        db_fail_memory(store);
        return;
    }
    connection->patience = POSTGRES_PATIENCE;
    connection->server = PQconnectdbParams(names, values, 1);
    if (PQstatus(connection->server) != CONNECTION_OK ||
        PQsetnonblocking(connection->server, 1) < 0)
        lose(store, NULL);
    else
        PQsetNoticeProcessor(connection->server, ignore_notice, NULL);
}
