/* What `deploy compose` and `deploy swarm` share. */
#pragma once

#include "client/common/cli.h"
#include "client/deploy/bundle.h"

extern const Option DEPLOY_OPTIONS[];

bool deploy_run(Platform platform, const Arguments *arguments, Error *error);
