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

struct Axis {
    int64_t length, out_stride, left_stride, right_stride;
};

template <class Function>
void for_each_element(const Axis* axis, int axes, float* out, const float* left, const float* right, Function function) {
    for (int64_t i = 0; i < axis->length; i++) {
        float* to = out + i * axis->out_stride;
        const float *a = left + i * axis->left_stride, *b = right + i * axis->right_stride;
        if (axes == 1) *to = function(*a, *b);
        else for_each_element(axis + 1, axes - 1, to, a, b, function);
    }
}

// Each of these is one IEEE operation, and so has the very bits that PyTorch's has.
// `words` has the operator's character, the three addresses, the number of axes, and then the axes.
extern "C" const char* pixelrl_arithmetic(const int64_t* words, const double*) {
    auto apply = [&](auto function) {
        auto address = [&](int index) { return reinterpret_cast<float*>(words[index]); };
        for_each_element(reinterpret_cast<const Axis*>(words + 5), words[4], address(1), address(2), address(3), function);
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
