#include "http/router.h"

#include "http/gate_proxy.h"
#include "util/text.h"

int router_add(struct router *router, const struct route *rows, void *arg)
{
    for (; rows->path; rows++) {
        struct route *route = array_push(&router->routes);

        if (!route)
            return -1;
        *route = *rows;
        route->arg = arg;
    }
    return 0;
}

bool route_matches(const char *pattern, const char *path)
{
    size_t length = strcspn(pattern, "*");

    return strncmp(path, pattern, length) == 0 && (pattern[length] || !path[length]);
}

static const struct route *find(const struct router *router, const char *path)
{
    ARRAY_FOREACH(route, &router->routes)
        if (route_matches(route->path, path))
            return route;
    return NULL;
}

static enum naming naming_of(const struct route *route, bool private)
{
    if (!route || route->access == ACCESS_ANYONE || route->access >= ACCESS_SOCKET)
        return NAME_UNUSED;
    if (!private)
        return route->shows_name || route->access == ACCESS_KNOWN ? NAME_WANTED : NAME_UNUSED;
    return route->name_optional ? NAME_WANTED : NAME_NEEDED;
}

static const char *advice_for(const struct request *request, const char *usual)
{
    return !request->proxied && proxy_has_relayed(request)
               ? "it came through a proxy, which needs proxy_user or proxy_secret_file under "
                 "[privacy]"
               : usual;
}

/* 200, or else the status of the refusal. */
static int check_caller(const struct router *router, enum route_access access,
                        const struct request *request, struct error *err)
{
    const struct viewer *viewer = &request->viewer;

    if (access == ACCESS_HUB && !request_is_sealed(request) &&
        (request->remote || router->config->privacy.private))
        return error_status(err, 403, "this node sends its data %s only with MUNGE",
                            request->remote ? "to another machine" : "on a private site");
    if ((access == ACCESS_READER || access == ACCESS_SEES_ALL) && !viewer->known &&
        !viewer->sees_all)
        return error_status(
            err, 401, "%s, and this request does not say who sent it; %s",
            router->config->privacy.private
                ? "this site keeps jobs private"
                : "the hub asks other machines for a credential, unless public = yes under [hub]",
            advice_for(request, "use the command line, or the site's login page"));
    if (access == ACCESS_SEES_ALL && !viewer->sees_all)
        return error_status(
            err, 403, "this site keeps jobs private, and this answer would show every user's jobs");
    if (access == ACCESS_KNOWN && !viewer->known)
        return error_status(err, 401,
                            "this request must identify you: use the Unix socket, or MUNGE");
    if (access == ACCESS_SOCKET && request->uid == NO_UID)
        return error_status(err, 403, "changes are accepted only on the Unix socket");
    if (access == ACCESS_OWNER && request->uid != 0 && request->uid != router->owner)
        return error_status(err, 403,
                            "permission denied: only root, or whoever started the daemon, may do "
                            "that, on its Unix socket");
    return 200;
}

const struct route *router_admit(const struct router *router, struct request *request)
{
    const struct route *route = find(router, request->path);
    struct error err;
    int status;

    if (route && route->access == ACCESS_HUB) {
        request->vetted = true;
        request->remote |=
            proxy_suspects_rebinding(router->config, request) || proxy_has_relayed(request);
    }
    if (router->is_node && request->remote && (!route || route->access > ACCESS_HUB))
        request_fail(request, 403, "this node gives its data only to its own machine; %s",
                     advice_for(request, "ask the hub, or use an SSH tunnel"));
    else if (!request->vetted)
        gate_vet(router->gate, request, naming_of(route, router->config->privacy.private));
    else if (!route)
        request_fail(request, 404, "no route %.64s; try /api/v1/status", request->path);
    else if (request->post != (route->method == POST))
        request_fail(request, 405, "%.64s takes %s", request->path, request->post ? "GET" : "POST");
    else if ((status = check_caller(router, route->access, request, &err)) != 200)
        request_fail(request, status, "%s", err.text);
    else
        return route;
    return NULL;
}
