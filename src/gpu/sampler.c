#include "gpu/sampler.h"

#include <stdatomic.h>
#include <unistd.h>

#include "gpu/worker.h"
#include "util/file.h"

/* How long a killed child is given to go. It closes the driver as it does, which can hang too. */
#define EXIT_DEADLINE SECOND
#define OFFER_TIME    (500 * MSEC)

struct progress {
    _Atomic int call, index, abandoned, looking;
    _Atomic int64_t argument;
    _Atomic usec_t since;
    struct lookout lookout;
};

_Static_assert(sizeof(struct progress) <= WORKER_PAGE_SIZE, "it must fit in the page");

/* A message is its length in bytes, this header included, and then its contents. */
struct message {
    ARRAY(char) bytes;
};

struct sampler {
    struct worker worker;
    struct progress *progress;
    struct message in;
    size_t next;
};

static size_t padded(size_t size)
{
    return (size + 15) & ~(size_t)15;
}

#define HEADER padded(sizeof(size_t))

static int append(struct message *message, const void *data, size_t size)
{
    if (array_reserve(&message->bytes, padded(size)) < 0)
        return -1;
    memset(message->bytes.at + message->bytes.count, 0, padded(size));
    memcpy(message->bytes.at + message->bytes.count, data, size);
    message->bytes.count += padded(size);
    return 0;
}

static union gpu_answer last_answer;

/* The child may be root where its parent is not, so it trusts neither the line nor the page. */
static bool is_valid(const struct gpu_request *request)
{
    static bool opened;
    const unsigned deviceless = 1u << GPU_OPEN | 1u << GPU_XIDS | 1u << GPU_CHANGED;
    bool first = !opened;

    opened = true;
    if ((unsigned)request->call >= GPU_CALLS || first != (request->call == GPU_OPEN))
        return false;
    if (deviceless & 1u << request->call)
        return request->index == GPU_NO_DEVICE;
    return request->index >= 0 && request->index < GPU_MAX_DEVICES &&
           (!(GPU_INSTANCE_CALLS & 1u << request->call) ||
            (request->argument >= 0 && request->argument <= GPU_MAX_INSTANCES));
}

static enum gpu_result call(struct progress *progress, const struct gpu_request *request,
                            size_t *size)
{
    if (!is_valid(request))
        _exit(1);
    progress->since = clock_boot();
    progress->index = request->index;
    progress->argument = request->argument;
    progress->call = request->call;
    return gpu_call(request, &last_answer, size);
}

static int answer_one(struct progress *progress, const struct gpu_request *request,
                      struct message *out)
{
    struct gpu_reply reply = {.request = *request};
    usec_t start = clock_boot();

    reply.result = call(progress, request, &reply.size);
    clock_read_all(reply.clocks);
    reply.took = reply.clocks[HOST_BOOT] - start;
    if (progress->abandoned || append(out, &reply, sizeof(reply)) < 0)
        return -1;
    return append(out, &last_answer, reply.size);
}

static void keep_lookout(struct progress *progress, int from)
{
    struct lookout *lookout = &progress->lookout;
    usec_t at = lookout->at;
    bool calm = true;
    size_t size;

    if (at <= 0 || !worker_doze(from, at) || lookout->at != at)
        return;
    progress->looking = 1;
    for (int i = 0; calm && i < lookout->count && i < GPU_MAX_DEVICES; i++) {
        struct gpu_request request = {GPU_MEMORY, lookout->on[i].index, lookout->on[i].argument};

        calm = clock_boot() - OFFER_TIME / 2 < at && call(progress, &request, &size) == GPU_OK &&
               last_answer.memory.used == lookout->on[i].used;
    }
    progress->since = clock_boot();
    progress->looking = 0;
    if (calm)
        lookout->calm_at = clock_boot();
    else
        worker_nudge();
}

/* A batch ends with a request for GPU_CALLS, whose argument is the time to spend on it. */
void sampler_serve(void *progress, int from, int to)
{
    static struct gpu_request batch[SAMPLER_MAX_BATCH + 1];
    struct message out = {0};

    for (;;) {
        size_t got = 0, length = 0;

        do {
            ssize_t n = read(from, (char *)batch + got, sizeof(batch) - got);

            if (n <= 0 && (n == 0 || errno != EINTR))
                _exit(0);
            got += n > 0 ? (size_t)n : 0;
        } while (got == 0 || got % sizeof(*batch) ||
                 batch[got / sizeof(*batch) - 1].call != GPU_CALLS);
        out.bytes.count = 0;
        if (append(&out, &length, sizeof(length)) < 0)
            _exit(1);

        const struct gpu_request *request = batch, *last = &batch[got / sizeof(*batch) - 1];
        usec_t stop = clock_boot() + min64(last->argument, DAY);
        do {
            if (answer_one(progress, request, &out) < 0)
                _exit(1);
        } while (++request < last && clock_boot() < stop);
        memcpy(out.bytes.at, &out.bytes.count, sizeof(size_t));
        if (file_write_all(to, out.bytes.at, out.bytes.count) < 0)
            _exit(1);
        keep_lookout(progress, from);
    }
}

struct sampler *sampler_start(struct error *err)
{
    struct sampler *sampler = calloc(1, sizeof(*sampler));

    if (!sampler) {
        error_memory(err);
    } else if (worker_start(&sampler->worker, sampler_serve, sizeof(struct progress), err) == 0) {
        sampler->progress = sampler->worker.page;
        return sampler;
    }
    free(sampler);
    return NULL;
}

void sampler_kill(struct sampler *sampler)
{
    worker_kill(&sampler->worker);
}

pid_t sampler_stop(struct sampler *sampler)
{
    pid_t pid = sampler->worker.pid;

    worker_kill(&sampler->worker);
    worker_release(&sampler->worker);
    array_free(&sampler->in.bytes);
    free(sampler);
    return pid;
}

void sampler_bury(struct sampler *sampler)
{
    worker_kill(&sampler->worker);
    worker_reap(&sampler->worker, clock_boot() + EXIT_DEADLINE);
    sampler_stop(sampler);
}

struct lookout *sampler_lookout(const struct sampler *sampler)
{
    return &sampler->progress->lookout;
}

pid_t sampler_pid(const struct sampler *sampler)
{
    return sampler->worker.pid;
}

int sampler_fd(const struct sampler *sampler)
{
    return sampler->worker.from;
}

static int send_batch(struct sampler *sampler, const struct gpu_request *requests, size_t count,
                      usec_t time)
{
    struct gpu_request last = {.call = GPU_CALLS, .argument = time};

    sampler->in.bytes.count = 0;
    sampler->next = HEADER;
    /* If the lookout hangs, it is that call that is to blame. */
    if (!sampler->progress->looking) {
        sampler->progress->call = requests[0].call;
        sampler->progress->index = requests[0].index;
        sampler->progress->since = clock_boot();
    }
    return worker_send(&sampler->worker, requests, count * sizeof(last), &last, sizeof(last));
}

int sampler_send(struct sampler *sampler, const struct gpu_request *requests, size_t count)
{
    return send_batch(sampler, requests, count, FOREVER);
}

int sampler_offer(struct sampler *sampler, const struct gpu_request *requests, size_t count)
{
    return send_batch(sampler, requests, count, OFFER_TIME);
}

int sampler_receive(struct sampler *sampler)
{
    struct message *in = &sampler->in;

    for (;;) {
        size_t length;

        if (array_reserve(&in->bytes, 16384) < 0)
            return -1;

        ssize_t got = worker_receive(&sampler->worker, in->bytes.at + in->bytes.count,
                                     in->bytes.room - in->bytes.count);
        if (got <= 0)
            return (int)got;
        in->bytes.count += (size_t)got;
        if (in->bytes.count < HEADER)
            continue;
        memcpy(&length, in->bytes.at, sizeof(length));
        if (in->bytes.count >= length)
            return in->bytes.count == length ? 1 : -1;
    }
}

int sampler_await(struct sampler *sampler, usec_t deadline)
{
    int state;

    while ((state = sampler_receive(sampler)) == 0 && clock_boot() < deadline)
        worker_wait(&sampler->worker, deadline);
    return state;
}

const struct gpu_reply *sampler_next(struct sampler *sampler, union gpu_answer **answer)
{
    size_t left = sampler->in.bytes.count - sampler->next;
    char *at = sampler->in.bytes.at + sampler->next;
    const struct gpu_reply *reply = (const struct gpu_reply *)at;

    if (left < padded(sizeof(*reply)) || left - padded(sizeof(*reply)) < padded(reply->size))
        return NULL;
    *answer = (union gpu_answer *)(at + padded(sizeof(*reply)));
    sampler->next += padded(sizeof(*reply)) + padded(reply->size);
    return reply;
}

struct gpu_request sampler_progress(const struct sampler *sampler, usec_t *since)
{
    struct gpu_request request = {sampler->progress->call, sampler->progress->index,
                                  sampler->progress->argument};

    /* Read last, as it is written first: a call that has just begun never looks old. */
    *since = sampler->progress->since;
    return request;
}

void sampler_abandon(struct sampler *sampler)
{
    sampler->progress->abandoned = 1;
    worker_hang_up(&sampler->worker);
}
