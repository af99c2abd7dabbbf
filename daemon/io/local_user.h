/* Which user of this machine is at the other end of a loopback connection. Only the kernel knows.
 */
#pragma once

#include "proto/fleet/member.h"

#include <sys/types.h>

/* Of an address that is not this machine's, and of a socket that its process has closed. */
#define LOCAL_USER_UNKNOWN ((uid_t)-1)

/* The owner of the TCP socket at `own` that is connected to `other`, or that listens there if
 * `other` is NULL. Both are numeric. */
uid_t local_user_at(const Address *own, const Address *other);
