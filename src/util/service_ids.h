/* Two uids that no account has, and that are the same on every machine. Nodes and hub prove
 * themselves to each other under them, since only root can give a process one. They lie above the
 * ranges that SSSD, FreeIPA and systemd hand out. */
#ifndef GPUTALLY_UTIL_SERVICE_IDS_H
#define GPUTALLY_UTIL_SERVICE_IDS_H

#define NODE_UID 2100009840u
#define HUB_UID  2100009850u

#endif
