#include "http/voucher.h"

#include <stdio.h>
#include <string.h>

#include "util/text.h"

#define PURPOSE   "gputally request to "
#define NAME_SIZE 280

char *voucher_format(const struct voucher *request, const char *name, const char *address)
{
    char *text;

    return asprintf(&text, PURPOSE "%s %s\n%s %s\n%.*s", name, address,
                    request->post ? "POST" : "GET", request->target, (int)request->body_size,
                    request->body) < 0
               ? NULL
               : text;
}

/* `name` is HOST:PORT, and is cut up. */
static bool is_called(const struct voucher_server *server, char *name)
{
    const char *own_port = strrchr(server->address, ':');
    char *port = strrchr(name, ':');

    if (!port || text_equal(name, server->address))
        return port;

    bool same_port = text_equal(port, own_port);
    *port = '\0';
    return text_in_list_any_case(server->aliases, name) ||
           (same_port && text_in_list_any_case(server->host, name));
}

static bool names_server(const char *line, const struct voucher_server *server)
{
    char name[NAME_SIZE];

    for (; *line != '\n'; line += *line == ' ') {
        size_t length = strcspn(line, " \n");

        if (snprintf(name, sizeof(name), "%.*s", (int)length, line) < NAME_SIZE &&
            is_called(server, name))
            return true;
        line += length;
    }
    return false;
}

int voucher_check(const char *payload, size_t size, const struct voucher *request,
                  const struct voucher_server *server, struct error *err)
{
    const char *names = text_after(payload, PURPOSE), *rest = names ? strchr(names, '\n') : NULL;
    char named[NAME_SIZE];

    rest = rest ? text_after(rest, request->post ? "\nPOST " : "\nGET ") : NULL;
    rest = rest ? text_after(rest, request->target) : NULL;
    if (!rest || *rest++ != '\n' || size - (size_t)(rest - payload) != request->body_size ||
        memcmp(rest, request->body, request->body_size) != 0)
        return error_set(err, "it was made for another request");
    if (names_server(names, server))
        return 0;
    snprintf(named, sizeof(named), "%.*s", (int)strcspn(names, " \n"), names);
    return error_set(
        err,
        "it was made for %s, and this is %s; if that is a name of this machine, add it to "
        "host_names under [privacy]",
        text_printable(named, sizeof(named), named), server->address);
}
