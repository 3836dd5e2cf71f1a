/* The web page. Its files are the same for everyone, and its figures come from the API. */
#ifndef GPUTALLY_API_PAGE_H
#define GPUTALLY_API_PAGE_H

#include "http/server.h"

/* Answers a request for one of the page's files. False, with no answer, for any other path. */
bool page_serve(struct request *request);

#endif
