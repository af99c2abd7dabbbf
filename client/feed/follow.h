/* Feeds a growing log, each row once, until SIGINT or SIGTERM.
 *
 * Before a piece is sent, it is stored in the position file with its key and the place after it.
 * A later run sends that piece again first, and the agent knows by the key if it has it already. */
#pragma once

#include "client/feed/sender.h"

bool follow_log(Sender *sender, const char *path, const char *position_path, Error *error);
