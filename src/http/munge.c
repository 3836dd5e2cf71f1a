#include "http/munge.h"

#include <dlfcn.h>
#include <munge.h>
#include <stdlib.h>

#include "util/account.h"

#define LIBRARY "libmunge.so.2"

static struct {
    __typeof__(munge_ctx_create) *ctx_create;
    __typeof__(munge_ctx_destroy) *ctx_destroy;
    __typeof__(munge_ctx_set) *ctx_set;
    __typeof__(munge_ctx_strerror) *ctx_strerror;
    __typeof__(munge_strerror) *strerror;
    __typeof__(munge_encode) *encode;
    __typeof__(munge_decode) *decode;
} munge;

static int load(struct error *err)
{
    static void *library;

    if (munge.decode)
        return 0;
    if (!library && !(library = dlopen(LIBRARY, RTLD_NOW)))
        return error_set(err, "MUNGE is not installed: %s", dlerror());
#define FIND(name) (munge.name = (__typeof__(munge.name))dlsym(library, "munge_" #name))
    if (FIND(ctx_create) && FIND(ctx_destroy) && FIND(ctx_set) && FIND(ctx_strerror) &&
        FIND(strerror) && FIND(encode) && FIND(decode))
        return 0;
#undef FIND
    return error_set(err, LIBRARY " is not MUNGE's library: %s", dlerror());
}

static munge_ctx_t begin(const char *socket, struct error *err)
{
    munge_ctx_t context;

    if (load(err) < 0)
        return NULL;
    context = munge.ctx_create();
    if (context && (!*socket || munge.ctx_set(context, MUNGE_OPT_SOCKET, socket) == EMUNGE_SUCCESS))
        return context;
    if (context)
        munge.ctx_destroy(context);
    error_memory(err);
    return NULL;
}

static void finish(munge_ctx_t context, munge_err_t code, struct error *err)
{
    const char *why = munge.ctx_strerror(context);

    if (code != EMUNGE_SUCCESS)
        error_set(err, "MUNGE: %s", why ? why : munge.strerror(code));
    munge.ctx_destroy(context);
}

char *credential_seal(const char *socket, const void *payload, size_t size, uid_t reader,
                      struct error *err)
{
    munge_err_t code = EMUNGE_SUCCESS;
    munge_ctx_t context;
    char *credential = NULL;

    if (size > CREDENTIAL_PAYLOAD_LIMIT) {
        error_set(err, "%zu bytes are more than a MUNGE credential holds", size);
        return NULL;
    }
    if (!(context = begin(socket, err)))
        return NULL;
    if (reader != NO_UID)
        code = munge.ctx_set(context, MUNGE_OPT_UID_RESTRICTION, reader);

    uid_t own = account_enter_service();
    if (code == EMUNGE_SUCCESS)
        code = munge.encode(&credential, context, payload, (int)size);
    account_leave_service(own);
    finish(context, code, err);
    return code == EMUNGE_SUCCESS ? credential : NULL;
}

char *credential_open(const char *socket, const char *credential, size_t *size, uid_t *sender,
                      struct error *err)
{
    munge_ctx_t context = begin(socket, err);
    void *payload = NULL;
    int length = 0;

    if (!context) {
        errno = EIO;
        return NULL;
    }

    uid_t own = account_enter_service();
    munge_err_t code = munge.decode(credential, context, &payload, &length, sender, NULL);
    account_leave_service(own);
    finish(context, code, err);
    /* The payload comes back even from a credential that has expired or been replayed. */
    if (code != EMUNGE_SUCCESS) {
        free(payload);
        errno = code == EMUNGE_SOCKET || code == EMUNGE_TIMEOUT || code == EMUNGE_NO_MEMORY ||
                        code == EMUNGE_SNAFU
                    ? EIO
                : code == EMUNGE_CRED_UNAUTHORIZED ? EPERM
                                                   : EACCES;
        return NULL;
    }
    *size = (size_t)length;
    if (!payload && !(payload = calloc(1, 1))) {
        error_memory(err);
        errno = EIO;
    }
    return payload;
}
