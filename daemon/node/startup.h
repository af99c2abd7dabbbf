#pragma once

#include "daemon/node/host.h"

/* Locks the state folder, and opens or makes its generation. Resumes a rebuild that was under way.
 * State that is damaged, or of other settings, is refused and left as it is. */
bool startup_open_state(Node *node, Error *error);
