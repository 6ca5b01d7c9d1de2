// Sampled stacks, shifted on their way out of the ring: one pass over the bytes, where PyTorch makes three.
#pragma once
#include "call.hpp"

// `tops` and `lefts` hold each stack's first row and column. Pixels outside repeat the edge.
inline void shift_stacks(uint8_t* out, const uint8_t* ring, const int64_t* slots, const int64_t* tops,
                         const int64_t* lefts, int count, int frames, int side) {
    const int line = side * COLOURS;
    for (int image = 0; image < count * frames; image++, out += side * line) {
        if (image + frames < count * frames)
            for (int at = 0; at < side * line; at += 64)
                __builtin_prefetch(ring + slots[image + frames] * side * line + at);
        const int top = std::clamp<int>(tops[image / frames], 1 - side, side - 1),
                  left = std::clamp<int>(lefts[image / frames], 1 - side, side - 1);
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

OPERATION(shifted_stacks) {
    const Tensor ring = call.take({ANY, ANY, ANY, COLOURS}, UINT8), slots = call.take({ANY, ANY}, INT64);
    const int stacks = slots[0], frames = slots[1], side = ring[1];
    const auto *numbers = static_cast<int64_t*>(slots.data),
               *moves = static_cast<int64_t*>(call.take({2, stacks}, INT64).data);
    auto* const out = static_cast<uint8_t*>(call.take({stacks, frames, side, side, COLOURS}, UINT8).data);
    require(ring[2] == side, "frames must be square");
    for (int i = 0; i < stacks * frames; i++)
        require(numbers[i] >= 0 && numbers[i] < ring[0], "a slot is outside the ring");
    call.share_rows(stacks, 32, [&](int first, int count) {
        shift_stacks(out + size_t(first) * frames * side * side * COLOURS, static_cast<uint8_t*>(ring.data),
                     numbers + first * frames, moves + first, moves + stacks + first, count, frames, side);
    });
}
