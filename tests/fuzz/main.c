/* The table of targets, and the stand-ins that the linker's --wrap puts in place of I/O. */
#include <glob.h>
#include <signal.h>
#include <stdint.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/endpoint.h"
#include "fuzz.h"
#include "http/munge.h"
#include "util/array.h"
#include "util/command.h"
#include "util/log.h"
#include "util/text.h"

#define MOST_PARTS 64

static const struct {
    const char *name;
    fuzz_target *run;
} targets[] = {
    {"amdgpu", fuzz_amdgpu},     {"cgroup", fuzz_cgroup}, {"chain", fuzz_chain},
    {"condor", fuzz_condor},     {"config", fuzz_config}, {"lsf", fuzz_lsf},
    {"http", fuzz_http},         {"pull", fuzz_pull},     {"queues", fuzz_queues},
    {"requests", fuzz_requests}, {"series", fuzz_series}, {"slurm", fuzz_slurm},
    {"units", fuzz_units},
};

static struct part {
    const char *name, *text;
    size_t size;
    bool used; /* by a command, whose next run gets the next part of that name */
} parts[MOST_PARTS];

static size_t part_count;
static fuzz_target *chosen;
static ARRAY(char *) copies;
static ARRAY(json_t *) documents;

static char *duplicate(const char *bytes, size_t size)
{
    char *copy = malloc(size + 1);

    CHECK(copy);
    memcpy(copy, bytes, size);
    copy[size] = '\0';
    return copy;
}

char *fuzz_copy(const char *bytes, size_t size)
{
    char **kept = array_push(&copies);

    CHECK(kept);
    return *kept = duplicate(bytes, size);
}

static void divide(char *text, size_t size)
{
    char *end = text + size;

    for (part_count = 0; text < end && part_count < MOST_PARTS;) {
        char *feed = memchr(text, '\f', (size_t)(end - text)), *stop = feed ? feed : end;
        char *line_end = memchr(text, '\n', (size_t)(stop - text));

        if (line_end) {
            *line_end++ = '\0';
            parts[part_count++] = (struct part){text, line_end, (size_t)(stop - line_end), false};
        }
        text = stop + 1;
    }
}

static struct part *find(const char *path)
{
    for (struct part *part = parts; part < parts + part_count; part++)
        if (!part->used && text_equal(part->name, basename(path)))
            return part;
    errno = ENOENT;
    return NULL;
}

char *fuzz_part(const char *name)
{
    const struct part *part = find(name);

    return part ? fuzz_copy(part->text, part->size) : fuzz_copy("", 0);
}

json_t *fuzz_json(const char *name)
{
    json_t **kept = array_push(&documents);

    CHECK(kept);
    return *kept = json_loads(fuzz_part(name), 0, NULL);
}

FILE *fuzz_sink(void)
{
    static FILE *sink;

    if (!sink)
        sink = fopen("/dev/null", "w");
    CHECK(sink);
    return sink;
}

/* The linker and libFuzzer chose these names and parameters.
 * NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,misc-unused-parameters) */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wunused-parameter"

int __real_glob(const char *pattern, int flags, int (*failed)(const char *, int), glob_t *found);

char *__wrap_file_load(const char *path, size_t limit, size_t *length, struct error *err)
{
    const struct part *part = find(path);

    if (!part || part->size > limit) {
        errno = part ? EFBIG : ENOENT;
        error_errno(err, "cannot read %s", path);
        return NULL;
    }
    if (length)
        *length = part->size;
    return duplicate(part->text, part->size);
}

int __wrap_command_run(const char *const argv[], const char *const env[], usec_t timeout,
                       size_t limit, struct command_result *result, struct error *err)
{
    struct part *part = find(argv[0]);

    if (!part)
        return error_set(err, "%s did not finish", argv[0]);
    part->used = true;
    *result = (struct command_result){.out = duplicate(part->text, part->size)};
    return 0;
}

/* Every program is installed, and a pattern names the one part that is spelt like it. */
int __wrap_access(const char *path, int mode)
{
    return mode == X_OK || find(path) ? 0 : -1;
}

int __wrap_glob(const char *pattern, int flags, int (*failed)(const char *, int), glob_t *found)
{
    char path[64];

    snprintf(path, sizeof(path), "/dev/null/%s", basename(pattern));
    return find(pattern) ? __real_glob(path, GLOB_NOCHECK, failed, found) : GLOB_NOMATCH;
}

/* Whatever the address, the other end is here, and has said the part "answer" already. */
int __wrap_endpoint_connect(const struct endpoint *endpoint, usec_t timeout, struct error *err)
{
    static int line[2] = {-1, -1};
    const struct part *part = find("answer");

    if (!part)
        return error_set(err, "nothing listens");
    close(line[1]);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, line) == 0);
    CHECK(send(line[1], part->text, part->size, MSG_DONTWAIT) >= 0);
    shutdown(line[1], SHUT_WR);
    return line[0];
}

char *__wrap_credential_seal(const char *socket, const void *payload, size_t size, uid_t reader,
                             struct error *err)
{
    return strdup("MUNGE:sealed:");
}

ssize_t __wrap_getrandom(void *bytes, size_t size, unsigned flags)
{
    memset(bytes, 0, size);
    return (ssize_t)size;
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        if (text_equal(targets[i].name, getenv("FUZZ_TARGET")))
            chosen = targets[i].run;
    if (!chosen) {
        fputs("set FUZZ_TARGET to the name of a folder in tests/fuzz/seeds\n", stderr);
        exit(2);
    }
    log_setup("fuzz", LOG_LEVEL_NONE);
    signal(SIGPIPE, SIG_IGN);
    return 0;
}

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);

/* Changing bytes mostly breaks JSON before our code sees it. So half the time, one value in a list
 * or after a name is replaced by an awkward one. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed)
{
    static const char *const values[] = {"null",
                                         "true",
                                         "[]",
                                         "{}",
                                         "[{}]",
                                         "\"\"",
                                         "\"\\n\\\"\"",
                                         "0",
                                         "-1",
                                         "1",
                                         "0.5",
                                         "1e308",
                                         "-1e308",
                                         "2147483648",
                                         "281474976710655",
                                         "2305843009213693951",
                                         "9223372036854775807",
                                         "-9223372036854775808"};
    const char *value = values[(size_t)rand_r(&seed) % COUNT_OF(values)];
    size_t start = size ? (size_t)rand_r(&seed) % size : 0, length = strlen(value), end;

    while (start < size && !strchr(":,[=", bytes[start++]))
        continue;
    for (end = start; end < size && !strchr(",]}\n", bytes[end]);)
        end++;
    if (rand_r(&seed) % 2 || end == size || size - (end - start) + length > room)
        return LLVMFuzzerMutate(bytes, size, room);
    memmove(bytes + start + length, bytes + end, size - end);
    memcpy(bytes + start, value, length); /* NOLINT(bugprone-not-null-terminated-result) */
    return size - (end - start) + length;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    divide(fuzz_copy((const char *)bytes, size), size);
    chosen(fuzz_copy((const char *)bytes, size), size);
    ARRAY_FOREACH(copy, &copies)
        free(*copy);
    ARRAY_FOREACH(document, &documents)
        json_decref(*document);
    array_free(&copies);
    array_free(&documents);
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*,misc-unused-parameters) */
