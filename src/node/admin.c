/* An admin's orders: taking devices out of service and putting them back, and letting go of the
 * driver so that a GPU can be reset or the driver replaced. Each is on disk before it is answered.
 */
#include <fcntl.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "node/node.h"
#include "util/field.h"
#include "util/file.h"
#include "util/json.h"
#include "util/log.h"
#include "util/text.h"
#include "util/units.h"

#define LONGEST_DETACHMENT (7 * DAY)

/* A GPU that has instances is meant as a whole, and one that has left the node only by UUID. */
static int find_one(struct node *node, const char *word, struct device_list *list,
                    struct error *err)
{
    struct device_list found;

    ARRAY_FOREACH(gpu, &node->gpus) {
        const struct device *device = gpu_device(node, gpu);

        if ((gpu->divided && device_is_called(device, word)) || !strcasecmp(device->uuid, word))
            return device_list_add(list, gpu->key, err);
    }
    /* An index is otherwise taken on trust while the driver is away. */
    ARRAY_FOREACH(device, &node->ledger->devices)
        if ((*device)->present && device_is_called(*device, word))
            return devices_parse(node, word, &found, err) < 0
                       ? -1
                       : device_list_add(list, found.keys[0], err);
    return error_set(err, "unknown GPU '%.64s'; `gputally status` lists them", word);
}

static int find_all(struct node *node, const char *text, struct device_list *list,
                    struct error *err)
{
    char copy[JOB_GPU_LIST_SIZE], *rest = NULL;

    list->count = 0;
    if (!TEXT_COPY(copy, text))
        return error_set(err, "the list of GPUs is longer than %d bytes", JOB_GPU_LIST_SIZE - 1);
    for (char *word = strtok_r(copy, ", \t", &rest); word; word = strtok_r(NULL, ", \t", &rest))
        if (find_one(node, word, list, err) < 0)
            return -1;
    return list->count ? 0 : error_set(err, "'gpus' must name a GPU");
}

static void withdraw(struct node *node, struct gpu *gpu, const char *reason)
{
    struct device *device = gpu_device(node, gpu);

    if (!device->condition.withdrawn_wall) {
        device->condition.withdrawn_wall = clock_wall();
        vitals_note(node, device, INCIDENT_WITHDRAWN);
    }
    if (reason)
        text_printable(device->condition.reason, sizeof(device->condition.reason), reason);
    device->dirty = node->ledger->urgent = true;
}

/* To restore a GPU is to restore its instances. */
static void restore(struct node *node, struct gpu *gpu)
{
    const struct device *named = gpu_device(node, gpu);

    ARRAY_FOREACH(each, &node->ledger->devices) {
        struct device *device = *each;
        struct condition *condition = &device->condition;

        if ((device != named && !device_is_part_of(device, named)) ||
            (!condition->withdrawn_wall &&
             !(device == named && (condition->ailments & AILMENT_UNCORRECTED))))
            continue;
        condition->withdrawn_wall = 0;
        condition->reason[0] = '\0';
        device->dirty = true;
        vitals_note(node, device, INCIDENT_RESTORED);
    }
    vitals_accept(node, gpu);
}

/* The answer is the status of the devices that were meant. */
static void change_service(struct node *node, struct request *request, bool out)
{
    const char *reason = field_text_or_null(request->body, "reason");
    struct device_list list;
    struct error err;

    if (reason && strlen(reason) >= REASON_SIZE) {
        request_fail(request, 400, "a reason is at most %d bytes", REASON_SIZE - 1);
        return;
    }
    if (find_all(node, field_text_or_null(request->body, "gpus"), &list, &err) < 0) {
        request_fail(request, 400, "%s", err.text);
        return;
    }
    for (size_t i = 0; i < list.count; i++) {
        if (out)
            withdraw(node, &node->gpus.at[list.keys[i] - 1], reason);
        else
            restore(node, &node->gpus.at[list.keys[i] - 1]);
    }
    devices_retire(node);
    if (node_commit(node, STORE_DURABLY) < 0)
        request_fail(request, 503, "%s, so this holds only until the daemon restarts",
                     node->store_problem.text);
    else
        request_reply(request, json_pack("{s:o}", "gpus", status_gpus_json(node, &list)));
    leases_run(node);
    condor_note_change(node);
}

/* An upgrade may restart the daemon, which must then keep off the driver; a reboot ends that. */
static const char *note_path(const struct node *node, char path[PATH_MAX])
{
    path[0] = '\0';
    text_append(path, PATH_MAX, "%s/detached", node->config.node.state_dir);
    return path;
}

static int write_note(const struct node *node, usec_t until_boot, struct error *err)
{
    char path[PATH_MAX], text[96];
    int fd =
        open(note_path(node, path), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);

    snprintf(text, sizeof(text), "%s %lld", clock_boot_id(), (long long)until_boot);

    int result = fd < 0 || file_write_all(fd, text, strlen(text)) < 0
                     ? error_errno(err, "cannot write %s", path)
                     : 0;
    if (fd >= 0)
        close(fd);
    return result;
}

void admin_resume(struct node *node)
{
    char path[PATH_MAX], text[96];
    const char *rest = NULL;
    int64_t until;

    if (!node_is_stand_in(node) && file_read(note_path(node, path), text, sizeof(text)) > 0)
        rest = text_after(text, clock_boot_id());
    if (rest && *rest == ' ' &&
        integer_parse(rest + 1, clock_boot(), clock_boot() + LONGEST_DETACHMENT, &until, NULL) == 0)
        driver_detach(node, node_time(node, until));
}

/* It may be repeated, and its answer lists the children that still have the driver open. */
static void detach(struct node *node, struct request *request)
{
    usec_t duration = json_integer_value(json_object_get(request->body, "duration_us"));
    usec_t until = clock_boot() + min64(max64(duration, 0), LONGEST_DETACHMENT);
    json_t *remaining = json_array();
    pid_t pids[GPU_MAX_DEVICES + 2];
    struct error err;

    if (duration < SECOND || duration > LONGEST_DETACHMENT) {
        json_decref(remaining);
        request_fail(request, 400, "the daemon detaches for 1s to %s",
                     duration_format(LONGEST_DETACHMENT).text);
        return;
    }
    if (write_note(node, until, &err) < 0)
        log_warning("%s, so a restart will attach the driver again", err.text);
    driver_detach(node, node_time(node, until));
    for (size_t i = 0, count = driver_pids(node, pids); i < count; i++)
        if (pids[i])
            array_add(&remaining, json_integer(pids[i]));
    request_reply(request, json_pack("{s:o, s:o}", "until", json_time(clock_wall() + duration),
                                     "pids", remaining));
    condor_note_change(node);
}

static void attach(struct node *node, struct request *request)
{
    char path[PATH_MAX];

    if (unlink(note_path(node, path)) < 0 && errno != ENOENT) {
        request_fail(request, 503, "cannot remove %s: %s", path, strerror(errno));
        return;
    }
    driver_attach(node);
    request_reply(request, json_object());
}

void admin_route(struct node *node, struct request *request, const char *verb)
{
    if (!text_in_list("withdraw restore detach attach", verb) || node_is_stand_in(node))
        request_fail(request, 404, "no route %.64s", request->path);
    else if (!request->post)
        request_fail(request, 405, "%.64s takes POST", request->path);
    else if (request->uid != 0 && request->uid != geteuid())
        request_fail(request, 403,
                     "permission denied: only root or the daemon's user may, on the Unix socket");
    else if (text_equal(verb, "detach"))
        detach(node, request);
    else if (text_equal(verb, "attach"))
        attach(node, request);
    else
        change_service(node, request, text_equal(verb, "withdraw"));
}
