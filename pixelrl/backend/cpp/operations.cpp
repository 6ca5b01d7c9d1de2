// The operations. Each is a function of tensors whose PyTorch reference defines it: see backend/twins.
#include "losses.hpp"
#include "motion_convolution.hpp"
#include "optimiser.hpp"
#include "perceptrons.hpp"
#include "read_out.hpp"
#include "shift.hpp"
#include "tape.hpp"

// Augmentations never round to bfloat16, and PyTorch does a trunk's projection in it.
#if !REDUCED
#include "augmentations.hpp"
#include "frequencies.hpp"
#include "projection.hpp"
#endif

// The deep encoder's passes in bfloat16 need the instruction. Without it they are left out, and PyTorch does them.
#if !REDUCED || defined(__AVX512BF16__)
#if REDUCED
#include "deep_bfloat16.hpp"
#else
#include "deep_float32.hpp"
#endif

OPERATION(deep_convolutions) { deep::Pass(call, false).in_groups(call, &deep::Convolutions::forward); }
OPERATION(deep_convolutions_backward) { deep::Pass(call, true).in_groups(call, &deep::Convolutions::backward); }
#endif
