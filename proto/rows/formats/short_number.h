/* Reads a number of up to seven characters from one machine word. Readings differ in length from
 * row to row, so a loop over their digits spends most of its time on wrongly predicted branches. */
#pragma once

#include "proto/base/decimal.h"

#include <endian.h>
#include <string.h>

enum { SHORT_NUMBER_BYTES = sizeof(uint64_t) };

static inline uint64_t in_each_byte(uint8_t byte) {
    return byte * UINT64_C(0x0101010101010101);
}

/* Eight digits, the first in the lowest byte. Neighbours merge into twos, fours and the eight. */
static inline uint64_t join_digits(uint64_t digits) {
    digits = (digits * (10 << 8 | 1)) >> 8 & UINT64_C(0x00FF00FF00FF00FF);
    digits = (digits * (100 << 16 | 1)) >> 16 & UINT64_C(0x0000FFFF0000FFFF);
    return (digits * (UINT64_C(10000) << 32 | 1)) >> 32;
}

/* `text` holds SHORT_NUMBER_BYTES. If all before the first `separator` in them is digits, with or
 * without a minus and a point, returns the size of that number; otherwise 0. */
static inline size_t short_number_read(const char *text, char separator, double *value) {
    uint64_t word;
    memcpy(&word, text, sizeof word);
    word = le64toh(word);
    uint64_t gaps = word ^ in_each_byte((uint8_t)separator);
    uint64_t ends = (gaps - in_each_byte(1)) & ~gaps & in_each_byte(0x80);
    unsigned size = ends ? (unsigned)__builtin_ctzll(ends) / 8 : 0;
    bool negative = *text == '-';
    if (size <= negative) {
        return 0;
    }
    uint64_t digits = (word ^ in_each_byte('0')) >> 8 * negative << (64 - 8 * (size - negative));
    uint64_t point = ((digits | (digits + in_each_byte(0x80 - 10))) >> 7) & in_each_byte(1);
    bool has_point = point != 0;
    if ((point & (point - 1)) || (digits & point * 0xFF) != point * ('.' ^ '0') ||
        size - negative == has_point) {
        return 0;
    }
    uint64_t whole = digits & (point - has_point);
    digits = ((digits & ~(point * 0xFF)) ^ whole) | whole << 8;
    unsigned decimals = 7 - (unsigned)__builtin_ctzll(point | UINT64_C(1) << 56) / 8;
    *value = decimal_of(negative, join_digits(digits), decimals);
    return size;
}
