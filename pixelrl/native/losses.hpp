// What losses.py and targets.py give TQC, each with its gradient.
#pragma once
#include "layers.hpp"

inline Vec lane_numbers() {
    Vec numbers;
    for (int lane = 0; lane < LANES; lane++) numbers[lane] = lane;
    return numbers;
}

// Each value goes to the place that its rank gives it. A NaN has no rank, and leaves NaN behind.
inline void sort_into(float* sorted, const float* values, int count) {
    std::fill_n(sorted, count, NAN);
    for (int at = 0; at < count; at += LANES) {
        const Vec here = load(values + at, count - at), places = lane_numbers() + float(at);
        auto ranks = here < here;
        for (int other = 0; other < count; other++)
            ranks -= (values[other] < here) | ((values[other] == here) & (float(other) < places));
        for (int lane = 0; lane < std::min(LANES, count - at); lane++) sorted[ranks[lane]] = here[lane];
    }
}

// Returns `weight` times the mean loss, and replaces the quantiles with its gradient. The atoms' rows repeat.
inline float quantile_huber(const Matrix& quantiles, const Matrix& atoms, float weight) {
    const int count = quantiles.columns;
    const float scale = weight / quantiles.rows / count / atoms.columns;
    const Vec zero{}, one = zero + 1;
    Vec loss{};
    for (int at = 0; at < count; at += LANES) {
        const Vec tau = (lane_numbers() + (at + 0.5f)) / float(count);
        const Vec above = tau < one ? scale * tau : zero, below = tau < one ? scale * (1 - tau) : zero;
        for (int row = 0; row < quantiles.rows; row++) {
            const float* targets = atoms[row % atoms.rows];
            const Vec estimate = load(quantiles[row] + at, count - at);
            Vec gradient{}, row_loss{};
            for (int j = 0; j < atoms.columns; j++) {
                const Vec error = targets[j] - estimate, floored = error < -one ? -one : error;
                const Vec clipped = floored > one ? one : floored, slope = clipped * (error < zero ? below : above);
                gradient -= slope, row_loss += slope * (error - 0.5f * clipped);
            }
            store(quantiles[row] + at, gradient, count - at);
            loss += row_loss;
        }
    }
    return sum(loss);
}

inline std::vector<float> to_unit_rows(const Matrix& values) {
    std::vector<float> scales(values.rows);
    for (int row = 0; row < values.rows; row++) {
        float* x = values[row];
        const float scale = scales[row] = 1 / std::max(std::sqrt(dot(x, x, values.columns)), 1e-12f);
        for (int i = 0, count = values.columns; i < count; i++) x[i] *= scale;
    }
    return scales;
}

// Returns the mean loss of one view, and replaces `predicted` with `weight` times its gradient.
inline float info_nce(const Matrix& predicted, const Matrix& actual, float temperature, float weight) {
    const int rows = actual.rows, size = actual.columns;
    const Matrix keys(rows, size), total = Matrix(1, size).fill(0);
    add_rows(total.data, actual);
    for (int row = 0; row < rows; row++)
        for (int i = 0; i < size; i++) keys[row][i] = actual[row][i] - total.data[i] / rows;
    to_unit_rows(keys);
    const std::vector<float> scales = to_unit_rows(predicted);

    Dense compare{{keys.data, nullptr}, {}, size, rows, Dense::OUTPUTS_FIRST};
    const Matrix cosines = compare.forward(predicted);
    float loss = 0;
    for (int row = 0; row < rows; row++) {
        float *chances = cosines[row], own = chances[row];
        // No cosine exceeds 1, so that is the softmax's offset.
        for (int at = 0; at < rows; at += LANES)
            store(chances + at, exponential((load(chances + at, rows - at) - 1) / temperature), rows - at);
        const float all = sum(chances, rows), scale = weight / rows / temperature / all;
        loss += std::log(all) - (own - 1) / temperature;
        chances[row] -= all;
        for (int i = 0; i < rows; i++) chances[i] *= scale;
    }
    const Matrix gradient = compare.backward(cosines);
    for (int row = 0; row < rows; row++) {
        float *unit = predicted[row], *g = gradient[row];
        const float radial = dot(unit, g, size), scale = scales[row];
        for (int i = 0; i < size; i++) unit[i] = scale * (g[i] - radial * unit[i]);
    }
    return loss / rows;
}

// The actions that GaussianActor.sample draws from its head's outputs.
struct Draw {
    Matrix actions, spread, offset;
    std::vector<float> log_probs;
    float reach;

    Draw(const Matrix& outputs, const float* noise, float centre, float reach)
        : actions(outputs.rows, outputs.columns / 2), spread(outputs.rows, actions.columns),
          offset(outputs.rows, actions.columns), log_probs(outputs.rows), reach(reach) {
        constexpr float LOG_FOUR_SQRT_TWO_PI = 2.305232894f;
        const int size = actions.columns, count = actions.rows * size;
        actions.assign(outputs.some_columns(0, size)), spread.assign(outputs.some_columns(size, size));
        for (int at = 0; at < count; at += LANES) {
            const int left = count - at;
            const Vec drawn = load(noise + at, left), bounded = squashed(load(spread.data + at, left));
            const Vec log_std = centre + reach * bounded, moved = exponential(log_std) * drawn;
            const Vec sample = load(actions.data + at, left) + moved, far = sample < 0 ? -sample : sample;
            store(spread.data + at, bounded, left), store(offset.data + at, moved, left);
            store(actions.data + at, squashed(sample), left);
            const Vec tail = 1 + exponential(-2 * far), rest = 2 * far - log_std - 0.5f * drawn * drawn;
            for (int lane = 0; lane < std::min(LANES, left); lane++)
                log_probs[(at + lane) / size] += rest[lane] + 2 * std::log(tail[lane]) - LOG_FOUR_SQRT_TWO_PI;
        }
    }

    // The outputs' gradient, from the actions' and that of each log-probability.
    Matrix backward(const Matrix& dactions, float dlog_prob) const {
        const int size = actions.columns;
        const Matrix gradient(actions.rows, 2 * size);
        for (int row = 0; row < actions.rows; row++)
            for (int i = 0; i < size; i++) {
                const float action = actions[row][i], bounded = spread[row][i];
                const float dsample = dactions[row][i] * (1 - action * action) + 2 * dlog_prob * action;
                gradient[row][i] = dsample;
                gradient[row][size + i] = (dsample * offset[row][i] - dlog_prob) * reach * (1 - bounded * bounded);
            }
        return gradient;
    }
};
