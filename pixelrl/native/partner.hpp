// A second thread for work that lasts under a millisecond, where waking one each time would cost most of the gain.
#pragma once
#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

#include "matrix.hpp"

// Adam's moments of a dead unit decay into subnormal numbers, which are very slow on many x86 CPUs.
struct FlushSubnormals {
#ifdef __SSE__
    const unsigned before = _mm_getcsr();
    FlushSubnormals() { _mm_setcsr(before | 0x8040); }
    ~FlushSubnormals() { _mm_setcsr(before); }
#endif
};

class Partner {
    using Work = std::function<void()>;
    using Clock = std::chrono::steady_clock;
    // Longer than the gap between the updates of a burst.
    static constexpr std::chrono::milliseconds PATIENCE{2};

    struct Desk {
        std::atomic<const Work*> offered = nullptr;
        std::atomic<bool> finished = false, attended = false;
    };
    static inline thread_local const std::shared_ptr<Desk> desk = std::make_shared<Desk>();
    const bool wanted;

    // The thread leaves when no work comes, so nothing has to stop it.
    static void attend(std::shared_ptr<Desk> desk) {
        [[maybe_unused]] const FlushSubnormals flushing;
        for (auto last = Clock::now(); Clock::now() - last < PATIENCE; std::this_thread::yield())
            if (const Work* work = desk->offered ? desk->offered.exchange(nullptr) : nullptr)
                (*work)(), desk->finished = true, last = Clock::now();
        desk->attended = false;
    }

   public:
    explicit Partner(bool wanted) : wanted(wanted) {}

    // Neither may write what the other touches. Work that the partner has not begun is taken back, so a busy
    // machine costs little.
    void both(const Work& mine, const Work& theirs) const {
        if (!wanted) return mine(), theirs();
        desk->finished = false, desk->offered = &theirs;
        if (!desk->attended.exchange(true)) std::thread(attend, desk).detach();
        mine();
        if (desk->offered.exchange(nullptr)) return theirs();
        while (!desk->finished) std::this_thread::yield();
    }
};
