#pragma once

#define MESHFIT_VERSION "0.1.0"
