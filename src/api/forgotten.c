/* The answer to an order to forget a user. */
#include "api/api.h"

void api_reply_forgotten(struct request *request, const struct forgotten *found, bool is_hub)
{
    if (found->jobs + found->running + found->entries == 0)
        request_fail(request, 404,
                     "the books and policy's journal have nothing of that name: it is misspelt, "
                     "or forgotten already. The order is kept for a backup that is restored%s",
                     is_hub ? ", and for nodes that are away" : "");
    else
        request_reply(request,
                      json_pack("{s:s, s:I, s:I}", "user", found->pseudonym, "jobs",
                                (json_int_t)found->jobs, "running", (json_int_t)found->running));
}
