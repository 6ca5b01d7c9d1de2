// Sorting, the losses of agents/losses.py, and `squashed_gaussian` of networks/actors.py. A loss gives its gradient
// too.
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

OPERATION(pooled_and_sorted) {
    const Tensor values = call.take({ANY, ANY, ANY});
    const int critics = values[0], rows = values[1], each = values[2];
    const Matrix quantiles = values.matrix(2), sorted = call.take({rows, critics * each}).matrix();
    call.share_rows(rows, 16, [&](int first, int count) {
        const Matrix pooled(critics, each);
        for (int row = first; row < first + count; row++) {
            for (int critic = 0; critic < critics; critic++)
                std::copy_n(quantiles[critic * rows + row], each, pooled[critic]);
            sort_into(sorted[row], pooled.data, sorted.columns);
        }
    });
}

// Every row of the values regresses on the same targets.
OPERATION(squared_error) {
    const Matrix values = call.take({ANY, ANY}).matrix();
    const float* targets = call.take({values.columns}).floats();
    const Matrix gradient = call.take({values.rows, values.columns}).matrix();
    const float share = 1.f / values.rows / values.columns;
    double total = 0;
    for (int row = 0; row < values.rows; row++)
        for (int i = 0; i < values.columns; i++) {
            const float error = values[row][i] - targets[i];
            total += error * error, gradient[row][i] = 2 * share * error;
        }
    *call.take({}).floats() = share * total;
}

// The quantiles are [repeats, rows, count], and the atoms [rows, any number].
OPERATION(quantile_huber) {
    const Tensor all = call.take({ANY, ANY, ANY});
    const Matrix quantiles = all.matrix(2), atoms = call.take({all[1], ANY}).matrix();
    const Matrix gradient = call.take({all[0], all[1], all[2]}).matrix(2), losses = Matrix(1, quantiles.rows).fill(0);
    float* const loss = call.take({}).floats();
    const int count = quantiles.columns;
    const float scale = 1.f / quantiles.rows / count / atoms.columns;
    call.share_rows(quantiles.rows, 32, [&](int first, int rows) {
        const Vec zero{}, one = zero + 1;
        for (int at = 0; at < count; at += LANES) {
            const Vec tau = (lane_numbers() + (at + 0.5f)) / float(count);
            const Vec above = tau < one ? scale * tau : zero, below = tau < one ? scale * (1 - tau) : zero;
            for (int row = first; row < first + rows; row++) {
                const float* targets = atoms[row % atoms.rows];
                const Vec estimate = load(quantiles[row] + at, count - at);
                Vec slopes{}, row_loss{};
                for (int j = 0; j < atoms.columns; j++) {
                    const Vec error = targets[j] - estimate, floored = error < -one ? -one : error;
                    const Vec clipped = floored > one ? one : floored, slope = clipped * (error < zero ? below : above);
                    slopes -= slope, row_loss += slope * (error - 0.5f * clipped);
                }
                store(gradient[row] + at, slopes, count - at);
                losses.data[row] += sum(row_loss);
            }
        }
    });
    *loss = sum(losses.data, losses.columns);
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

// Returns one view's share of the loss. `predicted` is replaced with the gradient.
inline float info_nce_of_view(const Matrix& predicted, const Matrix& actual, float temperature, float share) {
    const int rows = actual.rows, size = actual.columns;
    const Matrix keys(rows, size), total = Matrix(1, size).fill(0);
    add_rows(total.data, actual);
    for (int row = 0; row < rows; row++)
        for (int i = 0; i < size; i++) keys[row][i] = actual[row][i] - total.data[i] / rows;
    to_unit_rows(keys);
    const std::vector<float> scales = to_unit_rows(predicted);

    const Dense compare{keys, nullptr, Dense::OUTPUTS_FIRST};
    const Matrix cosines = compare.forward_factor().times(predicted);
    float loss = 0;
    for (int row = 0; row < rows; row++) {
        float *chances = cosines[row], own = chances[row], top = *std::max_element(chances, chances + rows);
        for (int at = 0; at < rows; at += LANES)
            store(chances + at, exponential((load(chances + at, rows - at) - top) / temperature), rows - at);
        const float all = sum(chances, rows), scale = share / rows / temperature / all;
        loss += std::log(all) - (own - top) / temperature;
        chances[row] -= all;
        for (int i = 0; i < rows; i++) chances[i] *= scale;
    }
    const Matrix gradient = compare.backward_factor().times(cosines);
    for (int row = 0; row < rows; row++) {
        float *unit = predicted[row], *g = gradient[row];
        const float radial = dot(unit, g, size), scale = scales[row];
        for (int i = 0; i < size; i++) unit[i] = scale * (g[i] - radial * unit[i]);
    }
    return share * loss / rows;
}

OPERATION(info_nce) {
    const float temperature = call.number();
    const Tensor predicted = call.take({ANY, ANY, ANY});
    const int views = predicted[0], rows = predicted[1];
    const Matrix actual = call.take({views, rows, predicted[2]}).matrix(2);
    const Matrix gradient = call.take({views, rows, predicted[2]}).matrix(2), losses(1, views);
    float* const loss = call.take({}).floats();
    call.share(views, [&](int view) {
        const Matrix own = gradient.some_rows(view * rows, rows);
        own.assign(predicted.matrix(2).some_rows(view * rows, rows));
        losses.data[view] = info_nce_of_view(own, actual.some_rows(view * rows, rows), temperature, 1.f / views);
    });
    *loss = sum(losses.data, views);
}

// A row of `outputs` has the means, and then the spreads that tanh bounds.
struct SquashedGaussian {
    const float centre, reach;
    const Matrix noise, outputs, actions;
    const int size, count;
    // Each spread after its tanh, and each sample's distance from its mean.
    const Matrix bounded, moved;

    explicit SquashedGaussian(Call& call)
        : centre(call.number()),
          reach(call.number()),
          noise(call.take({ANY, ANY}).matrix()),
          outputs(call.take({noise.rows, 2 * noise.columns}).matrix()),
          actions(call.take({noise.rows, noise.columns}).matrix()),
          size(noise.columns),
          count(noise.rows * size),
          bounded(noise.rows, size),
          moved(noise.rows, size) {
        bounded.assign(outputs.some_columns(size, size));
        for (int at = 0; at < count; at += LANES) {
            const int left = count - at;
            const Vec spread = squashed(load(bounded.data + at, left));
            store(bounded.data + at, spread, left);
            store(moved.data + at, exponential(centre + reach * spread) * load(noise.data + at, left), left);
        }
    }
};

OPERATION(squashed_gaussian) {
    constexpr float LOG_FOUR_SQRT_TWO_PI = 2.305232894f;
    const SquashedGaussian draw(call);
    float* const log_probs = call.take({draw.noise.rows}).matrix().fill(0).data;
    draw.actions.assign(draw.outputs.some_columns(0, draw.size));
    for (int at = 0; at < draw.count; at += LANES) {
        const int left = draw.count - at;
        const Vec sample = load(draw.actions.data + at, left) + load(draw.moved.data + at, left);
        store(draw.actions.data + at, squashed(sample), left);
        const Vec far = sample < 0 ? -sample : sample, noise = load(draw.noise.data + at, left);
        const Vec log_std = draw.centre + draw.reach * load(draw.bounded.data + at, left);
        const Vec tail = 1 + exponential(-2 * far), rest = 2 * far - log_std - 0.5f * noise * noise;
        for (int lane = 0; lane < std::min(LANES, left); lane++)
            log_probs[(at + lane) / draw.size] += rest[lane] + 2 * std::log(tail[lane]) - LOG_FOUR_SQRT_TWO_PI;
    }
}

OPERATION(squashed_gaussian_backward) {
    const SquashedGaussian draw(call);
    const int rows = draw.noise.rows, size = draw.size;
    const Matrix dactions = call.take({rows, size}).matrix();
    const float* dlog_probs = call.take({rows}).floats();
    const Matrix doutputs = call.take({rows, 2 * size}).matrix();
    for (int row = 0; row < rows; row++)
        for (int i = 0; i < size; i++) {
            const float action = draw.actions[row][i], bounded = draw.bounded[row][i], dlog_prob = dlog_probs[row];
            const float dsample = dactions[row][i] * (1 - action * action) + 2 * dlog_prob * action;
            doutputs[row][i] = dsample;
            doutputs[row][size + i] = (dsample * draw.moved[row][i] - dlog_prob) * draw.reach * (1 - bounded * bounded);
        }
}
