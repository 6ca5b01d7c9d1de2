// Sampled stacks, shifted on their way out of the ring: one pass over the bytes, where PyTorch makes three.
#pragma once
#include "encoder.hpp"

// `moves` holds each stack's top row, and then each stack's left column. Pixels outside repeat the edge.
extern "C" void shifted_stacks(uint8_t* out, const uint8_t* ring, const int64_t* slots, const int64_t* moves,
                               int count, int frames, int side) {
    const int line = side * COLOURS;
    for (int image = 0; image < count * frames; image++, out += side * line) {
        if (image + frames < count * frames)
            for (int at = 0; at < side * line; at += 64)
                __builtin_prefetch(ring + slots[image + frames] * side * line + at);
        const int top = std::clamp<int>(moves[image / frames], 1 - side, side - 1),
                  left = std::clamp<int>(moves[count + image / frames], 1 - side, side - 1);
        const int above = std::max(-top, 0), below = std::max(top, 0);
        const int before = std::max(-left, 0) * COLOURS, after = std::max(left, 0) * COLOURS;
        // One copy moves all the rows. What it wraps around their ends is then overwritten.
        uint8_t *first = out + above * line, *last = out + (side - 1 - below) * line;
        std::memcpy(first + before, ring + (slots[image] * side + below) * line + after,
                    last + line - first - before - after);
        for (uint8_t* row = first; row <= last; row += line) {
            for (int at = 0; at < before; at += COLOURS) std::memcpy(row + at, row + before, COLOURS);
            for (int at = line - after; at < line; at += COLOURS) std::memcpy(row + at, row + at - COLOURS, COLOURS);
        }
        for (int row = 0; row < above; row++) std::memcpy(out + row * line, first, line);
        for (int row = 1; row <= below; row++) std::memcpy(last + row * line, last, line);
    }
}
