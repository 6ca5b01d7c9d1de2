// For backend/tape.py: playing many calls without returning to Python, and PyTorch's simplest calls without PyTorch.
#pragma once
#include "call.hpp"

using Entry = const char* (*)(const int64_t* words, const double* numbers);
struct Recorded {
    Entry entry;
    const int64_t* words;
    const double* numbers;
};

extern "C" const char* pixelrl_play(const Recorded* calls, int count) {
    for (const Recorded* call = calls; call < calls + count; call++)
        if (const char* problem = call->entry(call->words, call->numbers)) return problem;
    return nullptr;
}

// A batch's images, to where the tape reads them. Each thread copies the ones that it is about to encode.
OPERATION(copied) {
    const Tensor from = call.take({ANY}, UINT8), to = call.take({from[0]}, UINT8);
    call.share_rows(from[0], 1 << 15, [&](int first, int count) {
        std::memcpy(static_cast<char*>(to.data) + first, static_cast<char*>(from.data) + first, count);
    });
}

struct Axis {
    int64_t length, out_stride, left_stride, right_stride;
};

template <class Function>
void for_each_element(const Axis* axis, int axes, float* out, const float* left, const float* right,
                      Function function) {
    const auto [length, out_stride, left_stride, right_stride] = *axis;
    if (axes > 1)
        for (int64_t i = 0; i < length; i++)
            for_each_element(axis + 1, axes - 1, out + i * out_stride, left + i * left_stride, right + i * right_stride,
                             function);
    // The two usual layouts get loops of their own, which the compiler can vectorise.
    else if (out_stride == 1 && left_stride == 1 && right_stride == 0)
        for (int64_t i = 0; i < length; i++) out[i] = function(left[i], *right);
    else if (out_stride == 1 && left_stride == 1 && right_stride == 1)
        for (int64_t i = 0; i < length; i++) out[i] = function(left[i], right[i]);
    else
        for (int64_t i = 0; i < length; i++)
            out[i * out_stride] = function(left[i * left_stride], right[i * right_stride]);
}

// Each of these is one IEEE operation, and so has the very bits that PyTorch's has.
// `words` has the operator's character, the three addresses, the number of axes, and then the axes.
extern "C" const char* pixelrl_arithmetic(const int64_t* words, const double*) {
    auto apply = [&](auto function) {
        auto address = [&](int index) { return reinterpret_cast<float*>(words[index]); };
        const auto* axes = reinterpret_cast<const Axis*>(words + 5);
        for_each_element(axes, words[4], address(1), address(2), address(3), function);
    };
    switch (words[0]) {
        case '+': apply([](float a, float b) { return a + b; }); break;
        case '-': apply([](float a, float b) { return a - b; }); break;
        case '*': apply([](float a, float b) { return a * b; }); break;
        case '/': apply([](float a, float b) { return a / b; }); break;
        default: return "there is no such operator";
    }
    return nullptr;
}
