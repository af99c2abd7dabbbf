#pragma once

#define MESHFIT_VERSION "0.3.0"
