/* Who is told what shaping finds, and how far it has come. With {0}, nobody is. */
#pragma once

#include "proto/rows/row_counts.h"

typedef struct {
    void (*note)(const char *text);
    void (*progress)(const char *text);
} Listener;

/* Calls one of a listener's functions, if it has that. */
void tell(void (*listen)(const char *text), const char *format, ...) PRINTF_LIKE(2, 3);
/* Notes what was skipped or rejected in an input, if anything was. */
void tell_counts(const Listener *listener, const char *name, const RowCounts *counts);
