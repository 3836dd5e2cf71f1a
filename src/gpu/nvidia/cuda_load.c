#include "gpu/nvidia/cuda_load.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpu/nvidia/cuda_abi.h"
#include "util/command.h"
#include "util/text.h"

/* With persistence off, a first context has taken 30 s. */
#define START_PATIENCE (90 * SECOND)
#define WORK_PATIENCE  (8 * SECOND)
#define EXIT_PATIENCE  (3 * SECOND)
#define LONGEST_KERNEL (20 * MSEC)
/* A fixed cycle could keep meeting the driver's samples in the same phase. */
#define SHORTEST_CYCLE (50 * MSEC)
#define LONGEST_CYCLE  (250 * MSEC)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a declaration. */
#define DECLARE(name, parameters) cu_result(*name) parameters;
#define ENTRY(name, parameters)   {#name, &cuda.name},

/* All of this is the child's. */
static struct {
    CU_CALLS(DECLARE)
} cuda;
static cu_function kernel;
static cu_address total;
static struct load_answer answer;

static bool worked(const char *call, cu_result result)
{
    if (result != CU_OK)
        snprintf(answer.problem, sizeof(answer.problem), "%s failed with CUDA error %u%s", call,
                 result,
                 result == CU_OUT_OF_MEMORY ? ", out of memory"
                 : result == CU_NO_DEVICE   ? ": CUDA may use no GPU here"
                                            : "");
    return result == CU_OK;
}
#define CU(call, ...) worked(#call, cuda.call(__VA_ARGS__))

static bool open_library(void)
{
    static const struct {
        const char *name;
        void *address;
    } entries[] = {CU_CALLS(ENTRY)};

    /* Or the compiled kernel would be left in the user's home. */
    setenv("CUDA_CACHE_DISABLE", "1", 1);

    void *library = dlopen(CUDA_LIBRARY, RTLD_LAZY);
    if (!library) {
        TEXT_COPY(answer.problem, "the driver's " CUDA_LIBRARY " cannot be loaded");
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        void *symbol = dlsym(library, entries[i].name);

        if (!symbol) {
            snprintf(answer.problem, sizeof(answer.problem), CUDA_LIBRARY " lacks %s",
                     entries[i].name);
            return false;
        }
        memcpy(entries[i].address, &symbol, sizeof(symbol));
    }
    return CU(cuInit, 0) && CU(cuDriverGetVersion, &answer.version);
}

/* Lists them all, and stops early at the one that is wanted. */
static bool find_device(const char *wanted, int *device)
{
    int count = 0;

    if (!open_library() || !CU(cuDeviceGetCount, &count))
        return false;
    for (int i = 0; i < count && i < GPU_MAX_DEVICES; i++) {
        char text[UUID_SIZE] = "GPU";
        cu_uuid uuid;

        if (!CU(cuDeviceGet, device, i) || !CU(cuDeviceGetUuid, &uuid, *device))
            return false;
        for (int at = 0; at < 16; at++)
            text_append(text, sizeof(text), "%s%02x", at % 2 == 0 && at != 2 && at <= 10 ? "-" : "",
                        (unsigned char)uuid.bytes[at]);
        if (text_equal(text, wanted))
            return true;
        text_append(answer.uuids, sizeof(answer.uuids), "%s ", text);
    }
    if (*wanted)
        TEXT_COPY(answer.problem, "CUDA no longer shows the GPU");
    return false;
}

static void enter(int device, size_t bytes)
{
    cu_context context;
    cu_module module;
    cu_result result = cuda.cuDevicePrimaryCtxRetain(&context, device);

    answer.kept_out = result == CU_DEVICE_UNAVAILABLE || result == CU_INVALID_DEVICE;
    /* The count lies at the start of the block. Memory is written, so that it is really there. */
    if (worked("cuDevicePrimaryCtxRetain", result) && CU(cuCtxSetCurrent, context) &&
        CU(cuModuleLoadData, &module, CU_PTX) &&
        CU(cuModuleGetFunction, &kernel, module, CU_KERNEL) && CU(cuMemAlloc_v2, &total, bytes) &&
        CU(cuMemsetD8_v2, total, 0, bytes))
        worked("cuCtxSynchronize", cuda.cuCtxSynchronize());
}

static bool spin(usec_t length)
{
    unsigned long long wanted = (unsigned long long)length * 1000;
    void *arguments[] = {&wanted, &total};

    return CU(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL) &&
           worked("cuCtxSynchronize", cuda.cuCtxSynchronize());
}

static void work(int64_t percent, usec_t duration)
{
    answer.began = clock_boot();

    usec_t end = answer.began + duration;
    unsigned seed = (unsigned)getpid();
    unsigned long long counted = 0;

    for (usec_t now; (now = clock_boot()) < end;) {
        usec_t cycle =
            min64(SHORTEST_CYCLE + rand_r(&seed) % (LONGEST_CYCLE - SHORTEST_CYCLE), end - now);

        for (usec_t left = cycle * percent / 100; left > 0; left -= LONGEST_KERNEL)
            if (!spin(min64(left, LONGEST_KERNEL)))
                return;
        answer.ended = clock_boot();
        usleep((useconds_t)max64(now + cycle - clock_boot(), 0));
    }
    if (CU(cuMemcpyDtoH_v2, &counted, total, sizeof(counted)))
        answer.busy = (usec_t)(counted / 1000);
}

static void serve(void)
{
    struct load_order order;
    int device;

    prctl(PR_SET_NAME, "gputally-load");
    while (recv(STDIN_FILENO, &order, sizeof(order), 0) == sizeof(order)) {
        if (order.step == LOAD_WORK)
            work(order.percent, order.duration);
        else if (find_device(order.uuid, &device))
            enter(device, (size_t)order.bytes);
        if (send(STDIN_FILENO, &answer, sizeof(answer), MSG_NOSIGNAL) < 0 || *answer.problem)
            break;
    }
    _exit(0);
}

int cuda_load_start(struct cuda_load *load, struct error *err)
{
    int line;
    pid_t pid = command_fork_connected(SOCK_SEQPACKET, (int[]){COMMAND_SOCKET, -1, -1}, &line);

    if (pid == 0)
        serve();
    *load = (struct cuda_load){.pid = pid < 0 ? 0 : pid, .line = line};
    return pid < 0 ? error_errno(err, "cannot start a load") : 0;
}

void cuda_load_send(struct cuda_load *load, const struct load_order *order)
{
    /* If this fails the child has gone, and its line will say so. */
    send(load->line, order, sizeof(*order), MSG_NOSIGNAL | MSG_DONTWAIT);
    load->deadline = clock_boot() +
                     (order->step == LOAD_WORK ? order->duration + WORK_PATIENCE : START_PATIENCE);
}

int cuda_load_poll(struct cuda_load *load, struct error *err)
{
    if (!load->deadline)
        return 1;

    ssize_t got = recv(load->line, &load->answer, sizeof(load->answer), MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return clock_boot() < load->deadline ? 0 : error_set(err, "a call to CUDA hangs");
    load->deadline = 0;
    if (got != sizeof(load->answer))
        return error_set(err, "a process that called CUDA has died");
    return *load->answer.problem ? error_set(err, "%s", load->answer.problem) : 1;
}

void cuda_load_stop(struct cuda_load *load)
{
    usec_t deadline = clock_boot() + EXIT_PATIENCE;

    if (!load->pid)
        return;
    kill(load->pid, SIGKILL);
    close(load->line);
    while (waitpid(load->pid, NULL, WNOHANG) == 0 && clock_boot() < deadline)
        usleep(2 * MSEC);
    load->pid = 0;
    load->deadline = 0;
}
