#include "daemon/core/core.h"

#include "proto/base/memory.h"

#include <stdio.h>

void core_emit(Core *core, const Effect *effect) {
    core->effects =
        mem_reserve(core->effects, &core->effect_capacity, core->effect_count + 1, sizeof *effect);
    core->effects[core->effect_count++] = *effect;
}

void core_notice(Core *core, bool is_warning, const char *format, ...) {
    char text[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    Effect effect = {.kind = EFFECT_NOTICE, .is_warning = is_warning};
    buffer_append_text(&effect.bytes, text);
    core_emit(core, &effect);
}

bool core_next_effect(Core *core, Effect *effect) {
    if (core->effects_taken == core->effect_count) {
        return false;
    }
    *effect = core->effects[core->effects_taken++];
    if (core->effects_taken == core->effect_count) {
        core->effects_taken = core->effect_count = 0;
    }
    return true;
}

uint64_t core_draw_ticket(Core *core) {
    return ++core->last_ticket;
}

bool core_is_durable(const Core *core, uint64_t ticket) {
    return core->durable_ticket >= ticket;
}

void core_note_change(Core *core) {
    core->changed_ms = core->now.monotonic_ms;
    if (!core->is_dirty) {
        core->is_dirty = true;
        core->dirty_since_ms = core->changed_ms;
    }
}
