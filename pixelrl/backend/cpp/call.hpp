// How an operation gets its arguments from kernels.py. A tensor comes with its type and its shape, and an operation
// can only take it by saying what it expects. So no size is assumed on one side and not checked on the other.
#pragma once
#include <stdexcept>
#include <string>

#include "matrix.hpp"
#include "threads.hpp"

constexpr int ANY = -1, COLOURS = 3;
using Shape = std::initializer_list<int>;

// An element's bytes, which differ between all the types in use.
enum Type { ABSENT = 0, UINT8 = 1, BFLOAT16 = 2, FLOAT32 = 4, INT64 = 8 };

inline void require(bool holds, const char* what) {
    if (!holds) throw std::invalid_argument(what);
}

inline int parts_of(int count, int part) { return (count + part - 1) / part; }

// Contiguous. `data` is null if it is absent.
struct Tensor {
    void* data;
    const int64_t* shape;
    int axes;

    explicit operator bool() const { return data; }
    int operator[](int axis) const { return shape[axis]; }
    float* floats() const { return static_cast<float*>(data); }
    // A row for each index of the first `leading` axes.
    Matrix matrix(int leading = 1) const {
        int rows = 1, columns = 1;
        for (int axis = 0; axis < axes; axis++) (axis < leading ? rows : columns) *= shape[axis];
        return {floats(), rows, columns};
    }
};

class Call {
    const int64_t* words;
    const double* numbers;
    int taken = 0, tensors, numbers_left;

   public:
    const int threads;

    // After three counts, `words` has each tensor's address, type, number of axes and sizes.
    Call(const int64_t* words, const double* numbers)
        : words(words + 3), numbers(numbers), tensors(words[1]), numbers_left(words[2]), threads(words[0]) {}

    int tensors_left() const { return tensors - taken; }

    Tensor optional(Shape shape, Type type = FLOAT32) {
        require(taken++ < tensors, "it got too few tensors");
        const Tensor tensor{reinterpret_cast<void*>(words[0]), words + 3, int(words[2])};
        bool fits = words[1] == type && tensor.axes == int(shape.size());
        for (int axis = 0; fits && axis < tensor.axes; axis++)
            fits = tensor[axis] > 0 && (shape.begin()[axis] == ANY || shape.begin()[axis] == tensor.shape[axis]);
        if (!fits && words[1] != ABSENT) {
            std::string sizes;
            for (int size : shape) sizes += (sizes.empty() ? "" : ", ") + (size == ANY ? "any" : std::to_string(size));
            throw std::invalid_argument("tensor " + std::to_string(taken) + " must have " + std::to_string(type) +
                                        "-byte elements and the shape [" + sizes + "]");
        }
        words += 3 + tensor.axes;
        return tensor;
    }

    Tensor take(Shape shape, Type type = FLOAT32) {
        const Tensor tensor = optional(shape, type);
        require(bool(tensor), "a tensor that it needs is absent");
        return tensor;
    }

    double number() {
        require(numbers_left-- > 0, "it got too few numbers");
        return *numbers++;
    }

    void share(int jobs, const Work& work) const { Desk::share(threads, jobs, work); }

    // Rows in groups of at most `size`.
    void share_rows(int rows, int size, const std::function<void(int first, int count)>& work) const {
        share(parts_of(rows, size), [&](int job) { work(job * size, std::min(size, rows - job * size)); });
    }

    // Returns null, or what went wrong.
    const char* run(void (*operation)(Call&)) {
        static thread_local std::string problem;
        [[maybe_unused]] const FlushSubnormals flushing;
        try {
            operation(*this);
            require(!tensors_left() && !numbers_left, "it got too many arguments");
            return nullptr;
        } catch (const std::bad_alloc&) {
            return "out of memory";
        } catch (const std::invalid_argument& error) {
            return (problem = error.what()).c_str();
        }
    }
};

#define OPERATION(name)                                                                  \
    static void name##_body(Call& call);                                                 \
    extern "C" const char* pixelrl_##name(const int64_t* words, const double* numbers) { \
        return Call(words, numbers).run(name##_body);                                    \
    }                                                                                    \
    static void name##_body(Call& call)
