// `read_out` of encoders/small.py: from maps to keypoints, patches and features, a few images at a time so that
// their maps stay in the cache.
#pragma once
#include "call.hpp"
#include "layers.hpp"

struct ReadOut {
    static constexpr int IMAGES_AT_ONCE = 4;
    const float sharpness;
    // [images, patches, places in a patch, channels]
    const Tensor maps;
    const int images, places, channels;
    const Tensor coordinates;
    const Dense heat, patch, from_keypoints, from_patches;
    const int points, branch;
    // The softmax over places, not yet divided by its sum. A row of `keypoints` ends with the inverses of those sums.
    const Tensor softmax;
    const Matrix keypoints, patches, branches, scales, features;

    static Dense linear(Call& call, int outputs, int inputs, bool biased = true) {
        const Matrix weight = call.take({outputs, inputs}).matrix();
        return {weight, biased ? call.take({weight.rows}).floats() : nullptr, Dense::OUTPUTS_FIRST};
    }

    explicit ReadOut(Call& call)
        : sharpness(call.number()),
          maps(call.take({ANY, ANY, ANY, ANY})),
          images(maps[0]),
          places(maps[1] * maps[2]),
          channels(maps[3]),
          coordinates(call.take({places, 2})),
          heat(linear(call, ANY, channels, false)),
          patch(linear(call, ANY, maps[2] * channels)),
          from_keypoints(linear(call, ANY, 2 * heat.outputs())),
          from_patches(linear(call, from_keypoints.outputs(), maps[1] * patch.outputs())),
          points(heat.outputs()),
          branch(from_keypoints.outputs()),
          softmax(call.optional({images, places, points})),
          keypoints(call.take({images, 3 * points}).matrix()),
          patches(call.take({images, from_patches.inputs()}).matrix()),
          branches(call.take({images, 2 * branch}).matrix()),
          scales(call.take({images, 2}).matrix()),
          features(call.take({images, 2 * branch}).matrix()) {}

    Normalised normalised(int first, int count) const {
        return {branches.some_rows(first, count).reshaped(branch), scales[first]};
    }

    // `lanes` keypoints from `k` on. It is inlined, so that whole vectors get code of their own.
    [[gnu::always_inline]] void locate(float* __restrict weights, float* __restrict found, int k, int lanes) const {
        const float *where = coordinates.floats(), sharp = sharpness;
        const int count = places, stride = points;
        Vec top = load(weights + k, lanes), total{}, y{}, x{};
        for (int place = 1; place < count; place++) {
            const Vec here = load(weights + place * stride + k, lanes);
            top = here > top ? here : top;
        }
        for (int place = 0; place < count; place++) {
            float* here = weights + place * stride + k;
            const Vec weight = exponential((load(here, lanes) - top) * sharp);
            store(here, weight, lanes);
            total += weight, y += weight * where[2 * place], x += weight * where[2 * place + 1];
        }
        for (int lane = 0; lane < lanes; lane++) {
            found[2 * (k + lane)] = y[lane] / total[lane], found[2 * (k + lane) + 1] = x[lane] / total[lane];
            found[2 * points + k + lane] = 1 / total[lane];
        }
    }

    [[gnu::always_inline]] void locate_backward(float* __restrict dheat, int image, const float* dfound, int k,
                                                int lanes) const {
        const float *where = coordinates.floats(), *weights = softmax.matrix()[image], *found = keypoints[image];
        Vec dy{}, dx{}, centre{};
        for (int lane = 0; lane < lanes; lane++) {
            const int at = 2 * (k + lane);
            const float scale = sharpness * found[2 * points + k + lane];
            dy[lane] = scale * dfound[at], dx[lane] = scale * dfound[at + 1];
            centre[lane] = dy[lane] * found[at] + dx[lane] * found[at + 1];
        }
        for (int place = 0, count = places, stride = points; place < count; place++) {
            const Vec slope = dy * where[2 * place] + dx * where[2 * place + 1] - centre;
            store(dheat + place * stride + k, load(weights + place * stride + k, lanes) * slope, lanes);
        }
    }
};

OPERATION(read_out) {
    const ReadOut layer(call);
    const int points = layer.points, branch = layer.branch;
    Factor to_heat, to_patch, to_left, to_right;
    call.share(2, [&](int job) {
        if (job) to_right = layer.from_patches.forward_factor();
        else
            to_heat = layer.heat.forward_factor(), to_patch = layer.patch.forward_factor(),
            to_left = layer.from_keypoints.forward_factor();
    });
    call.share_rows(layer.images, ReadOut::IMAGES_AT_ONCE, [&](int first, int count) {
        const Matrix maps = layer.maps.matrix().some_rows(first, count),
                     patches = layer.patches.some_rows(first, count);
        const Matrix heat = layer.softmax ? layer.softmax.matrix().some_rows(first, count).reshaped(points)
                                          : Matrix(count * layer.places, points);
        to_heat.multiply(heat, maps.reshaped(layer.channels));
        for (int i = 0; i < count; i++)
            for (int k = 0; k < points; k += LANES) {
                float *weights = heat[i * layer.places], *found = layer.keypoints[first + i];
                if (points - k >= LANES) layer.locate(weights, found, k, LANES);
                else layer.locate(weights, found, k, points - k);
            }
        to_patch.multiply(patches.reshaped(layer.patch.outputs()), maps.reshaped(layer.patch.inputs()));
        rectify(patches, patches);
    });
    call.share_rows(layer.images, 36, [&](int first, int count) {
        const Matrix both = layer.branches.some_rows(first, count);
        to_left.multiply(both.some_columns(0, branch), layer.keypoints.block(first, count, 0, 2 * points));
        to_right.multiply(both.some_columns(branch, branch), layer.patches.some_rows(first, count));
        layer.normalised(first, count).forward();
        for (int i = 0, size = count * both.columns; i < size; i += LANES)
            store(layer.features[first] + i, squashed(load(both.data + i, size - i)), size - i);
    });
}

OPERATION(read_out_backward) {
    const ReadOut layer(call);
    require(bool(layer.softmax), "it needs the forward pass's softmax");
    const int images = layer.images, points = layer.points, branch = layer.branch;
    const Matrix dfeatures = call.take({images, 2 * branch}).matrix();
    const Matrix dmaps = call.take({images, layer.maps[1], layer.maps[2], layer.channels}).matrix();
    auto gradient_of = [&](const Dense& dense) {
        return ReadOut::linear(call, dense.outputs(), dense.inputs(), dense.bias);
    };
    const Dense dheat = gradient_of(layer.heat), dpatch = gradient_of(layer.patch),
                dfrom_keypoints = gradient_of(layer.from_keypoints), dfrom_patches = gradient_of(layer.from_patches);

    const Matrix dboth(images, 2 * branch), left = dboth.some_columns(0, branch),
                                            right = dboth.some_columns(branch, branch);
    for (int i = 0; i < images * 2 * branch; i++)
        dboth.data[i] = dfeatures.data[i] * (1 - layer.features.data[i] * layer.features.data[i]);
    layer.normalised(0, images).backward(dboth.reshaped(branch));
    Matrix dkeypoints, dpatches;
    call.share(2, [&](int job) {
        if (job) {
            dfrom_keypoints.learn(layer.keypoints.some_columns(0, 2 * points), left);
            dfrom_patches.learn(layer.patches, right);
        } else {
            dkeypoints = layer.from_keypoints.backward_factor().times(left);
            dpatches = keep_where_positive(layer.from_patches.backward_factor().times(right), layer.patches);
        }
    });

    const Factor from_heat = layer.heat.backward_factor(), from_patch = layer.patch.backward_factor();
    const int heat_size = points * layer.channels, patch_size = layer.patch.outputs() * layer.patch.inputs();
    const Matrix total = sum_over_groups(call, images, 1, heat_size + patch_size, [&](Matrix sums, int start, int end) {
        const Dense heat_sums{Matrix(sums.data, points, layer.channels), nullptr, Dense::OUTPUTS_FIRST};
        const Dense patch_sums{Matrix(sums.data + heat_size, layer.patch.outputs(), layer.patch.inputs()), nullptr,
                               Dense::OUTPUTS_FIRST};
        for (int first = start; first < end; first += ReadOut::IMAGES_AT_ONCE) {
            const int count = std::min(ReadOut::IMAGES_AT_ONCE, end - first);
            const Matrix maps = layer.maps.matrix().some_rows(first, count), dsome = dmaps.some_rows(first, count);
            const Matrix dsums = dpatches.some_rows(first, count).reshaped(layer.patch.outputs());
            patch_sums.learn_more(maps.reshaped(layer.patch.inputs()), dsums);
            from_patch.multiply(dsome.reshaped(layer.patch.inputs()), dsums);
            const Matrix dweights(count * layer.places, points);
            for (int i = 0; i < count; i++)
                for (int k = 0; k < points; k += LANES) {
                    float *to = dweights[i * layer.places], *dfound = dkeypoints[first + i];
                    if (points - k >= LANES) layer.locate_backward(to, first + i, dfound, k, LANES);
                    else layer.locate_backward(to, first + i, dfound, k, points - k);
                }
            heat_sums.learn_more(maps.reshaped(layer.channels), dweights);
            from_heat.multiply_onto(dsome.reshaped(layer.channels), dweights);
        }
    });
    std::copy_n(total.data, heat_size, dheat.weight.data);
    std::copy_n(total.data + heat_size, patch_size, dpatch.weight.data);
    std::fill_n(dpatch.bias, dpatch.outputs(), 0.f);
    add_rows(dpatch.bias, dpatches.reshaped(dpatch.outputs()));
}
