/* Users' text, which is UTF-8. */
#pragma once

#include "proto/base/buffer.h"

/* The bytes in the first character of `text`, or 0 if it is empty or not valid UTF-8. */
size_t text_character_size(Slice text);
/* Whether the text is valid and free of control characters. */
bool text_is_printable(Slice text);
/* Appends the text with '?' for each control character and each byte that is not valid. */
void text_append_printable(Buffer *out, Slice text);
size_t text_character_count(Slice text);

/* The index of `text` in `names`, which ends with NULL; or the index of that NULL. */
unsigned text_find(const char *const *names, const char *text);
/* Appends "a, b or c". */
void text_append_choices(Buffer *out, const char *const *names);
