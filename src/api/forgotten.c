/* The answer to an order to forget a user. */
#include "api/api.h"

void api_reply_forgotten(struct request *request, const struct forgotten *found, bool is_hub)
{
    if (found->jobs + found->running + found->entries == 0)
        request_fail(
            request, 404,
            "no such user is in the ledger or in policy's log: the name is misspelt, or is already "
            "forgotten. The request is kept, and will also apply to a backup that is restored%s",
            is_hub ? ", and to nodes that are down" : "");
    else
        request_reply(request,
                      json_pack("{s:s, s:I, s:I}", "user", found->pseudonym, "jobs",
                                (json_int_t)found->jobs, "running", (json_int_t)found->running));
}
