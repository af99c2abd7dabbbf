#include "proto/shape/input.h"

#include <stdlib.h>

void inputs_free(Inputs *inputs) {
    for (size_t i = 0; i < inputs->count; i++) {
        inputs->items[i].kind->free(&inputs->items[i]);
    }
    free(inputs->items);
    *inputs = (Inputs){0};
}
