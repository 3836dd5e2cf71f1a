/* The account that a daemon runs under once it has given up root. */
#ifndef GPUTALLY_UTIL_ACCOUNT_H
#define GPUTALLY_UTIL_ACCOUNT_H

#include <limits.h>

#include "util/user.h"

struct account {
    uid_t uid;
    gid_t gid;
    uid_t service_uid;         /* one of service_ids.h, to keep for MUNGE; or else `uid` */
    char name[USER_NAME_SIZE]; /* "uid N" if it has no entry */
    char home[PATH_MAX];       /* empty if it has no entry */
};

/* For root: the account `wanted`, or if that is empty the package's account `usual`, or if there is
 * none the bare `service_uid`. Anyone else stays who they are, and so does root in a user namespace
 * that maps no other uid. It asks the name service, and may wait for 30 s. */
int account_find(struct account *account, const char *wanted, const char *usual, uid_t service_uid,
                 struct error *err);

/* Gives it a folder, with the plain files in it of that folder's owner and of root, such as a
 * backup. Those that change hands get mode 600. Only links that root has made are followed on the
 * way to the folder, and none within it. */
int account_give_folder(const struct account *account, const char *folder, struct error *err);

/* Becomes that account for good, with no capability and no way to gain one. Fails unless it can
 * then write in `folder`, which may be NULL. The signal that is due at the parent's death stays. */
int account_become(const struct account *account, const char *folder, struct error *err);

/* Between these, the service uid is the effective one, if account_become() has kept any. The first
 * gives what the second takes. */
uid_t account_enter_service(void);
void account_leave_service(uid_t own);

#endif
