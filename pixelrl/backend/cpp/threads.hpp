// Helper threads for work that lasts under a millisecond, where waking one each time would cost most of the gain.
#pragma once
#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <new>
#include <thread>
#ifdef __SSE__
#include <immintrin.h>
#endif

// Adam's moments of a dead unit decay into subnormal numbers, which are very slow on many x86 CPUs.
struct FlushSubnormals {
#ifdef __SSE__
    const unsigned before = _mm_getcsr();
    FlushSubnormals() { _mm_setcsr(before | 0x8040); }
    ~FlushSubnormals() { _mm_setcsr(before); }
#endif
};

using Work = std::function<void(int job)>;

// While the simulator has a core, a helper would only take turns with it, and hold up the others when its turn ends.
static std::atomic<int> cores_left_to_others = 0;
extern "C" void pixelrl_leave_cores(int count) { cores_left_to_others = count; }

class Desk {
    using Clock = std::chrono::steady_clock;
    // Longer than the gap between the updates of a burst.
    static constexpr std::chrono::milliseconds PATIENCE{2};

    const Work* work = nullptr;
    struct alignas(8) Range {
        int first, end;
    };
    std::atomic<Range> unclaimed = Range{0, 0};
    std::atomic<int> unfinished = 0, helpers = 0;
    std::atomic<bool> out_of_memory = false;

    // The caller works from the first job and helpers from the last. So from one operation to the next a thread
    // keeps to the same images and the same critic, which are still in its cache.
    bool do_one_job(bool helping) {
        Range left = unclaimed;
        do {
            if (left.first == left.end) return false;
        } while (!unclaimed.compare_exchange_weak(left, {left.first + !helping, left.end - helping}));
        try {
            (*work)(helping ? left.end - 1 : left.first);
        } catch (const std::bad_alloc&) {
            out_of_memory = true;
        }
        unfinished--;
        return true;
    }

    // A helper leaves when no work comes, so nothing has to stop it.
    static void help(std::shared_ptr<Desk> desk, int number, int threads) {
        [[maybe_unused]] const FlushSubnormals flushing;
        auto has_a_core = [&] { return number < threads - cores_left_to_others; };
        for (auto last = Clock::now(); has_a_core() && Clock::now() - last < PATIENCE; std::this_thread::yield())
            while (desk->do_one_job(true)) last = Clock::now();
        desk->helpers--;
    }

   public:
    // No job may write what another touches, and then the result does not depend on the threads.
    // The caller does whatever no helper has begun, so a busy machine costs little.
    static void share(int threads, int jobs, const Work& work) {
        const int free_threads = threads - cores_left_to_others;
        if (free_threads < 2 || jobs < 2) {
            for (int job = 0; job < jobs; job++) work(job);
            return;
        }
        static thread_local const auto desk = std::make_shared<Desk>();
        desk->work = &work, desk->unfinished = jobs, desk->unclaimed = Range{0, jobs};
        while (desk->helpers + 1 < std::min(free_threads, jobs))
            std::thread(help, desk, ++desk->helpers, threads).detach();
        while (desk->do_one_job(false)) {
        }
        while (desk->unfinished) std::this_thread::yield();
        if (desk->out_of_memory.exchange(false)) throw std::bad_alloc();
    }
};
