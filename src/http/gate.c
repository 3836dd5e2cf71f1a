#include "http/gate.h"

#include <stdio.h>
#include <unistd.h>

#include "http/gate_proxy.h"
#include "http/munge.h"
#include "http/peer.h"
#include "http/people.h"
#include "http/voucher.h"
#include "util/array.h"
#include "util/field.h"
#include "util/log.h"
#include "util/text.h"

#define OPENERS           8 /* children that ask munged */
#define OPENERS_PER_SHARE 2
#define CREDENTIAL_WAIT   (4 * SECOND)
#define NAME_WAIT         (1500 * MSEC)

enum stage {
    STAGE_CREDENTIAL, /* it waits for an opener */
    STAGE_NAME,
};

struct waiting {
    struct request *request;
    enum stage stage;
    usec_t deadline;
};

struct opener {
    struct gate *gate;
    struct request *request;      /* NULL if it is free */
    char address[PEER_TEXT_SIZE]; /* that it came to; a child has no sockets to ask */
};

struct gate {
    struct tasks *tasks;
    const struct config *config;
    struct proxy proxy;
    struct people *people;
    ARRAY(struct waiting) waiting; /* bounded by the server's limit for each client */
    struct opener openers[OPENERS];
    struct event *timer;
};

/* It goes back to the server, so that many that have waited are not all handled at once. */
static void let_in(const struct gate *gate, struct request *request)
{
    struct viewer *viewer = &request->viewer;
    bool stranger = request->remote && !request->proxied && !viewer->known;

    request->vetted = true;
    viewer->sees_all = viewer->admin ||
                       (!gate->config->privacy.private && (!stranger || gate->config->hub.public));
    if (viewer->known && !viewer->name[0])
        snprintf(viewer->name, sizeof(viewer->name), "%u", (unsigned)viewer->uid);
    request_resubmit(request);
}

/* Returns whether its wait is over. */
static bool try_name(struct gate *gate, const struct waiting *pending)
{
    struct request *request = pending->request;
    struct viewer *viewer = &request->viewer;
    struct person person;
    enum knowledge knowledge =
        people_find(gate->people, viewer->uid, request->proxied ? viewer->name : NULL, &person);

    if (knowledge == PERSON_AWAITED && clock_boot() < pending->deadline)
        return false;
    viewer->uid = person.user.uid;
    viewer->admin = person.in_admin_group;
    if (!request->proxied)
        TEXT_COPY(viewer->name, person.user.name);
    /* Without a name, their own jobs would be missing. */
    if (knowledge != PERSON_KNOWN && !viewer->name[0] && request->naming == NAME_NEEDED)
        request_fail(request, 503, "the name service has not said who uid %u is; try again",
                     (unsigned)viewer->uid);
    else
        let_in(gate, request);
    return true;
}

static void keep(struct gate *gate, struct waiting pending)
{
    struct waiting *place = array_push(&gate->waiting);

    if (place) {
        *place = pending;
        timer_set(gate->timer, 0);
    } else {
        request_fail(pending.request, 503, "out of memory");
    }
}

static void find_name(struct gate *gate, struct request *request)
{
    struct waiting pending = {request, STAGE_NAME, clock_boot() + NAME_WAIT};

    if (!try_name(gate, &pending))
        keep(gate, pending);
}

static void admit_uid(struct gate *gate, struct request *request, uid_t uid)
{
    struct viewer *viewer = &request->viewer;
    struct user user = {0, "root"};
    char number[12];

    *viewer = (struct viewer){.known = true, .uid = uid, .admin = uid == 0 || uid == geteuid()};
    request->share = uid;
    if (!viewer->admin && request->naming != NAME_UNUSED) {
        find_name(gate, request);
        return;
    }
    snprintf(number, sizeof(number), "%u", (unsigned)uid);
    if (uid == 0 || (viewer->admin && user_find_local(number, &user)))
        TEXT_COPY(viewer->name, user.name);
    let_in(gate, request);
}

static const char *credential_of(const struct request *request)
{
    const char *header = request_header(request, "Authorization");

    if (request->uid != NO_UID || !header || evutil_ascii_strncasecmp(header, "Munge ", 6) != 0)
        return NULL;
    return header + 6 + strspn(header + 6, " ");
}

static int check_voucher(const struct opener *opener, const char *payload, size_t size,
                         struct error *err)
{
    struct voucher request = {.post = opener->request->post,
                              .target = request_target(opener->request)};
    char host[CONFIG_TEXT_SIZE] = "";
    struct voucher_server server = {opener->address, host,
                                    opener->gate->config->privacy.host_names};

    request.body = request_raw_body(opener->request, &request.body_size);
    gethostname(host, sizeof(host) - 1);
    return voucher_check(payload, size, &request, &server, err);
}

/* Prints the sender's uid, or a status and why. */
static void open_credential(void *arg)
{
    const struct opener *opener = arg;
    struct error err;
    size_t size;
    uid_t sender;
    char *payload = credential_open(opener->gate->config->munge.socket,
                                    credential_of(opener->request), &size, &sender, &err);

    if (!payload)
        task_print_line(
            json_pack("{s:i, s:s}", "status", errno == EIO ? 503 : 403, "why", err.text));
    else if (check_voucher(opener, payload, size, &err) < 0)
        task_print_line(json_pack("{s:i, s:s}", "status", 403, "why", err.text));
    else
        task_print_line(json_pack("{s:I}", "uid", (json_int_t)sender));
    free(payload);
}

static void on_opened(struct evbuffer *output, void *arg)
{
    struct opener *opener = arg;
    struct request *request = opener->request;
    json_t *answer = task_read_line(output), *uid = json_object_get(answer, "uid");
    const char *why = field_text_or_null(answer, "why");

    opener->request = NULL;
    timer_set(opener->gate->timer, 0);
    if (uid)
        admit_uid(opener->gate, request, (uid_t)json_integer_value(uid));
    else if (field_count(answer, "status") == 403)
        request_fail(request, 403, "the credential is refused: %s", why);
    else
        request_fail(request, 503, "the credential cannot be checked: %s",
                     why ? why : "munged did not answer in time");
    json_decref(answer);
}

/* Returns whether its wait is over. */
static bool try_credential(struct gate *gate, const struct waiting *pending)
{
    struct opener *free_one = NULL;
    int own = 0;

    if (clock_boot() >= pending->deadline) {
        request_fail(pending->request, 503, "too many credentials are waiting for munged");
        return true;
    }
    for (struct opener *opener = gate->openers; opener < gate->openers + OPENERS; opener++) {
        free_one = opener->request ? free_one : opener;
        own += opener->request && opener->request->share == pending->request->share;
    }
    if (!free_one || own >= OPENERS_PER_SHARE)
        return false;
    *free_one = (struct opener){.gate = gate, .request = pending->request};
    request_address(pending->request, free_one->address, sizeof(free_one->address));
    if (task_start(gate->tasks, open_credential, on_opened, free_one, CREDENTIAL_WAIT / 2) < 0) {
        free_one->request = NULL;
        request_fail(pending->request, 503, "cannot start a process to check the credential");
    }
    return true;
}

static void go_on(void *arg)
{
    struct gate *gate = arg;
    usec_t next = FOREVER;
    size_t kept = 0;

    for (size_t i = 0; i < gate->waiting.count; i++) {
        struct waiting pending = gate->waiting.at[i];

        if (pending.stage == STAGE_NAME ? try_name(gate, &pending) : try_credential(gate, &pending))
            continue;
        gate->waiting.at[kept++] = pending;
        next = min64(next, pending.deadline);
    }
    gate->waiting.count = kept;
    if (next != FOREVER)
        timer_set(gate->timer, next - clock_boot());
}

static void on_timer(evutil_socket_t fd, short what, void *gate)
{
    (void)fd;
    (void)what;
    go_on(gate);
}

/* The proxy never has its own account's rights, and a login named root is not root. */
static void admit_proxied(struct gate *gate, struct request *request)
{
    const char *header = gate->config->privacy.proxy_header;
    const char *name = request_header(request, header);
    struct viewer *viewer = &request->viewer;

    if (request->post) {
        request_fail(request, 403, "nothing can be changed through the proxy");
    } else if (!name || !*name) {
        let_in(gate, request);
    } else if (request_count_headers(request, header) > 1 || !text_is_printable(name) ||
               !TEXT_COPY(viewer->name, name)) {
        request_fail(request, 400, "%s must be given once, and be a name of at most %d bytes",
                     header, USER_NAME_SIZE - 1);
    } else {
        viewer->known = true;
        request->share = peer_share_of(name);
        if (request->naming != NAME_UNUSED)
            find_name(gate, request);
        else
            let_in(gate, request);
    }
}

void gate_vet(struct gate *gate, struct request *request, enum naming naming)
{
    const struct config *config = gate->config;
    bool proxied = proxy_has_sent(&gate->proxy, request);
    bool suspect = !proxied && proxy_suspects_rebinding(config, request);

    request->viewer = (struct viewer){.uid = NO_UID};
    request->naming = naming;
    request->proxied = proxied;
    /* Where strangers are served too, it gets what they get. */
    request->remote |= suspect;
    /* Neither the address nor the account of an unknown proxy says who its visitor is. */
    if (!proxied && proxy_has_relayed(request)) {
        request->remote = true;
        request->uid = NO_UID;
    }
    if (proxied)
        admit_proxied(gate, request);
    else if (suspect && !request_server_is_exposed(request))
        request_fail(request, 403,
                     "'%.64s' is not known as a name of this machine; use 127.0.0.1, or add it to "
                     "host_names under [privacy]",
                     request_header(request, "Host"));
    /* A proxy that runs as root and was never configured would show its visitors everything. */
    else if (config->privacy.private && request_header(request, config->privacy.proxy_header))
        request_fail(request, 403,
                     "%s is accepted only from the site's proxy; see proxy_user and "
                     "proxy_secret_file under [privacy]",
                     config->privacy.proxy_header);
    else if (request->uid != NO_UID)
        admit_uid(gate, request, request->uid);
    else if (credential_of(request))
        keep(gate, (struct waiting){request, STAGE_CREDENTIAL, clock_boot() + CREDENTIAL_WAIT});
    else
        let_in(gate, request);
}

int gate_check(const struct config *config, struct error *err)
{
    return proxy_load(&(struct proxy){0}, config, err);
}

void gate_reload(struct gate *gate)
{
    struct error err;

    if (proxy_load(&gate->proxy, gate->config, &err) < 0)
        log_error("%s; the old proxy settings still apply", err.text);
}

struct gate *gate_create(struct event_base *base, struct tasks *tasks, const struct config *config,
                         struct error *err)
{
    struct gate *gate = calloc(1, sizeof(*gate));

    if (gate)
        *gate = (struct gate){.tasks = tasks, .config = config};
    if (!gate || !(gate->timer = evtimer_new(base, on_timer, gate)) ||
        !(gate->people = people_create(tasks, config, go_on, gate)))
        error_memory(err);
    else if (proxy_load(&gate->proxy, config, err) == 0)
        return gate;
    gate_destroy(gate);
    return NULL;
}

void gate_destroy(struct gate *gate)
{
    if (!gate)
        return;
    ARRAY_FOREACH(pending, &gate->waiting)
        request_fail(pending->request, 503, "the daemon is stopping");
    for (int i = 0; i < OPENERS; i++)
        if (gate->openers[i].request)
            request_fail(gate->openers[i].request, 503, "the daemon is stopping");
    array_free(&gate->waiting);
    people_destroy(gate->people);
    if (gate->timer)
        event_free(gate->timer);
    free(gate);
}
