/* Who is told what shaping finds, and how far it has come. With {0}, nobody is. */
#pragma once

#include "proto/base/error.h"

typedef struct {
    void (*note)(const char *text);
    void (*progress)(const char *text);
} Listener;

/* Calls one of a listener's functions, if it has that. */
void tell(void (*listen)(const char *text), const char *format, ...) PRINTF_LIKE(2, 3);
