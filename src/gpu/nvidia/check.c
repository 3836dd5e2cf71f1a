/* gputally doctor --hardware: chooses a GPU, runs the trials, and writes the file. */
#include "gpu/nvidia/check.h"

#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "cli/client.h"
#include "util/json.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

#define USUAL_FILE    "gputally-hardware.json"
#define OPEN_DEADLINE MINUTE
#define CALL_DEADLINE (8 * SECOND)

volatile sig_atomic_t hardware_interrupted;

static void on_signal(int number)
{
    hardware_interrupted = number;
}

/* With the defaults: a site's settings must not change the figures, nor its policy act here. */
static int start_engine(struct hardware *it)
{
    static struct config config;
    usec_t deadline = clock_boot() + OPEN_DEADLINE;
    bool ready = false;

    config_defaults(&config);
    if (stand_in_start(&config, it->engine, &it->problem) < 0)
        return -1;
    while (!ready && clock_boot() < deadline) {
        json_t *status = NULL;

        if (hardware_pause(it, 200 * MSEC) < 0)
            return -1;
        client_request(it->engine, "/api/v1/status", NULL, CLIENT_TIMEOUT, &status, NULL);

        const json_t *gpus = json_object_get(status, "gpus");
        for (size_t i = 0; i < json_array_size(gpus); i++)
            ready |= text_equal(field_text(json_array_get(gpus, i), "uuid"), it->identity.uuid) &&
                     !text_in_list("stale failed", field_text(json_array_get(gpus, i), "state"));
        json_decref(status);
    }
    /* The driver's own start shows as work for a second. */
    return ready
               ? hardware_pause(it, 1200 * MSEC)
               : error_set(&it->problem, "gputally cannot measure the GPU; see `gputally doctor`");
}

static const char *outcome(const struct hardware *it)
{
    return *it->problem.text ? "incomplete" : it->disagreements ? "disagrees" : "agrees";
}

/* No UUID, and of the kernel only its version: a local build is often named for its machine. */
static json_t *report_json(const struct hardware *it, int cuda, usec_t took)
{
    struct utsname system = {0};

    uname(&system);
    system.release[strspn(system.release, "0123456789.")] = '\0';
    return json_pack("{s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:s, s:s, s:b, s:O, s:O}", "gputally",
                     GPUTALLY_VERSION, "outcome", outcome(it), "problem",
                     json_text(it->problem.text), "elapsed_seconds", json_seconds(took, true),
                     "gpu", json_text(it->identity.name), "driver",
                     json_text(it->probe.driver.version), "cuda", json_count(cuda, 0), "kernel",
                     system.release, "architecture", system.machine, "as_root", geteuid() == 0,
                     "comparisons", it->comparisons, "questions", it->questions);
}

static int finish(const struct hardware *it, int fd, const char *path, const json_t *report)
{
    bool written =
        json_dumpfd(report, fd, JSON_FLAGS | JSON_INDENT(2)) == 0 && write(fd, "\n", 1) == 1;

    written &= close(fd) == 0;
    if (!written)
        cli_fail("cannot write %s: %s", path, strerror(errno));
    if (it->options.as_json)
        cli_print_json(report);
    else if (*it->problem.text)
        printf("\nThe check was cut short: %s.\n", it->problem.text);
    else if (it->disagreements)
        printf("\n%d of our figures disagree%s with the known loads.\n", it->disagreements,
               it->disagreements == 1 ? "s" : "");
    else
        puts("\nOur figures agree with the known loads.");
    if (written && !it->options.as_json)
        printf("%s has it all, and names no user or host.\n", path);
    return written && text_equal(outcome(it), "agrees") ? EXIT_OK : EXIT_FAILED;
}

static int run(struct hardware *it, int fd, const char *path)
{
    int cuda = it->loads[0].answer.version;
    usec_t began = clock_boot();

    log_info("checking GPU %d (%s) for about %s; keep other work off it", it->index,
             it->identity.name, duration_format(it->options.length).text);
    it->problem.text[0] = '\0';
    it->comparisons = json_array();
    it->questions = json_object();
    if (start_engine(it) == 0)
        hardware_run_trials(it);
    for (int i = 0; i < HARDWARE_LOADS; i++)
        cuda_load_stop(&it->loads[i]);

    json_t *report = report_json(it, cuda, clock_boot() - began);
    int status = report ? finish(it, fd, path, report) : cli_fail("out of memory");
    json_decref(report);
    json_decref(it->comparisons);
    json_decref(it->questions);
    return status;
}

int hardware_check(struct cli *cli, const struct hardware_options *options)
{
    static struct hardware it;
    const char *path = options->output ? options->output : USUAL_FILE;
    /* First, so that five minutes are not spent in vain. */
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

    if (fd < 0)
        return cli_fail("cannot make %s: %s; name another file with --output", path,
                        strerror(errno));
    it.options = *options;
    it.probe = (struct probe){
        .open_deadline = OPEN_DEADLINE, .call_deadline = CALL_DEADLINE, .patience = FOREVER};
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGINT, on_signal);
    signal(SIGTERM, on_signal);
    signal(SIGHUP, on_signal);

    int status = hardware_choose(&it, cli);
    if (status == EXIT_OK) {
        status = run(&it, fd, path);
    } else {
        close(fd);
        unlink(path);
    }
    probe_finish(&it.probe);
    array_free(&it.ours);
    return status;
}
