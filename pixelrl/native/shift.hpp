// Sampled stacks, shifted on their way out of the ring: one pass over the bytes, where PyTorch makes three.
#pragma once
#include "encoder.hpp"

// `moves` holds each stack's top row, and then each stack's left column. Pixels outside repeat the edge.
extern "C" void shifted_stacks(uint8_t* out, const uint8_t* ring, const int64_t* slots, const int64_t* moves,
                               int count, int frames, int side) {
    const int line = side * COLOURS;
    for (int image = 0; image < count * frames; image++) {
        const int top = moves[image / frames],
                  left = std::clamp<int>(moves[count + image / frames], 1 - side, side - 1);
        const int before = std::max(-left, 0) * COLOURS, after = std::max(left, 0) * COLOURS;
        for (int row = 0; row < side; row++, out += line) {
            const uint8_t* from = ring + (slots[image] * side + std::clamp(top + row, 0, side - 1)) * line;
            for (int at = 0; at < before; at += COLOURS) std::memcpy(out + at, from, COLOURS);
            std::memcpy(out + before, from + after, line - before - after);
            for (int at = line - after; at < line; at += COLOURS) std::memcpy(out + at, from + line - COLOURS, COLOURS);
        }
    }
}
