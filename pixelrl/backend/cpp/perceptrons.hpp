// `perceptrons` of networks/mlp.py: an ensemble of them, with equally wide hidden layers.
#pragma once
#include "call.hpp"
#include "layers.hpp"

struct Ensemble {
    const int depth;
    const bool normalises;
    // One input for all members, or one for each.
    const Tensor inputs;
    // If present, its rows go beside those of the inputs, and repeat until there are enough.
    const Tensor action;
    const int rows, action_size;
    int members = ANY;
    std::vector<Tensor> weights, biases;
    // For the backward pass: each hidden layer's values before the ReLU, and what normalised them.
    Tensor hidden, scales;

    explicit Ensemble(Call& call)
        : depth(call.number()),
          normalises(call.number()),
          inputs(call.take({ANY, ANY, ANY})),
          action(call.optional({ANY, ANY})),
          rows(inputs[1]),
          action_size(action ? action[1] : 0) {
        require(!action || rows % action[0] == 0, "each view needs all of the actions");
        require(depth > 0, "it needs a hidden layer");
        for (int layer = 0, width = inputs[2] + action_size; layer <= depth; layer++) {
            weights.push_back(call.take({members, width, layer && layer < depth ? width : ANY}));
            members = weights[0][0], width = weights[layer][2];
            biases.push_back(call.take({members, 1, width}));
        }
        require(inputs[0] == 1 || inputs[0] == members, "the inputs must be shared, or one for each member");
        hidden = call.take({depth, members, rows, weights[0][2]}), scales = call.take({depth, members, rows});
    }

    Dense dense(int layer, int member) const {
        const Matrix matrix = weights[layer].matrix(2).some_rows(member * weights[layer][1], weights[layer][1]);
        return {matrix, biases[layer].matrix()[member], Dense::INPUTS_FIRST};
    }
    Matrix of_member(const Tensor& tensor, int member) const {
        return tensor.matrix(2).some_rows(member % tensor[0] * rows, rows);
    }
    Matrix all_inputs(int member) const {
        if (!action) return of_member(inputs, member);
        const Matrix both(rows, inputs[2] + action_size);
        both.some_columns(0, inputs[2]).assign(of_member(inputs, member));
        both.some_columns(inputs[2], action_size).assign(action.matrix());
        return both;
    }
    Normalised before_relu(int layer, int member, int first, int count) const {
        const int row = (layer * members + member) * rows + first;
        return {hidden.matrix(3).some_rows(row, count), scales.floats() + row};
    }
};

OPERATION(perceptrons) {
    const Ensemble ensemble(call);
    const int members = ensemble.members, rows = ensemble.rows;
    const Tensor outputs = call.take({members, rows, ensemble.weights.back()[2]});
    // Rows do not affect each other. Each part packs the weights again, so it needs enough rows to repay that.
    const int parts = std::clamp(call.threads / members, 1, parts_of(rows, 18));
    call.share(members * parts, [&](int job) {
        const int member = job / parts, first = job % parts * rows / parts;
        const int count = (job % parts + 1) * rows / parts - first;
        Matrix values = ensemble.all_inputs(member).some_rows(first, count);
        for (int layer = 0; layer < ensemble.depth; layer++) {
            const Normalised sums = ensemble.before_relu(layer, member, first, count);
            ensemble.dense(layer, member).forward_once(sums.values, values);
            if (ensemble.normalises) sums.forward();
            values = rectify(Matrix(count, sums.values.columns), sums.values);
        }
        ensemble.dense(ensemble.depth, member)
            .forward_once(ensemble.of_member(outputs, member).some_rows(first, count), values);
    });
}

OPERATION(perceptrons_backward) {
    const Ensemble ensemble(call);
    const int members = ensemble.members, rows = ensemble.rows;
    const Tensor doutputs = call.take({members, rows, ensemble.weights.back()[2]});
    const Tensor dinputs = call.optional({ensemble.inputs[0], rows, ensemble.inputs[2]});
    const Tensor daction = call.optional({ensemble.action ? ensemble.action[0] : 0, ensemble.action_size});
    // Of the first layer's inputs, only those from `first` to `end` need a gradient.
    const int first = dinputs ? 0 : ensemble.inputs[2], end = ensemble.inputs[2] + (daction ? daction[1] : 0);
    std::vector<Tensor> dweights, dbiases;
    for (const Tensor& weight : ensemble.weights) {
        dweights.push_back(call.optional({members, weight[1], weight[2]}));
        dbiases.push_back(call.optional({members, 1, weight[2]}));
        require(!dweights.back() == !dbiases.back(), "a layer's weight and bias learn together");
    }

    std::vector<Matrix> above(members), below(members);
    for (int member = 0; member < members; member++) above[member] = ensemble.of_member(doutputs, member);
    for (int layer = ensemble.depth; layer >= 0; layer--, std::swap(above, below)) {
        auto propagate = [&](int member) {
            Dense dense = ensemble.dense(layer, member);
            if (!layer) dense.weight = dense.weight.some_rows(first, end - first);
            if (dense.inputs()) below[member] = dense.backward_once(above[member]);
            if (!layer) return;
            const Normalised sums = ensemble.before_relu(layer - 1, member, 0, rows);
            keep_where_positive(below[member], sums.values);
            if (ensemble.normalises) sums.backward(below[member]);
        };
        auto learn = [&](int member) {
            const int width = dweights[layer][1];
            const Matrix inputs =
                layer ? rectify(Matrix(rows, width), ensemble.before_relu(layer - 1, member, 0, rows).values)
                      : ensemble.all_inputs(member);
            const Dense gradient{dweights[layer].matrix(2).some_rows(member * width, width),
                                 dbiases[layer].matrix()[member], Dense::INPUTS_FIRST};
            gradient.learn(inputs, above[member]);
        };
        if (dweights[layer]) call.share(2 * members, [&](int job) { job % 2 ? learn(job / 2) : propagate(job / 2); });
        else call.share(members, propagate);
    }
    if (dinputs) dinputs.matrix(2).fill(0);
    if (daction) daction.matrix().fill(0);
    for (int member = 0; member < members; member++) {
        const Matrix own = dinputs ? ensemble.of_member(dinputs, member) : Matrix();
        for (int row = 0; row < rows; row++) {
            if (dinputs) add(own[row], above[member][row], own.columns);
            if (daction) add(daction.matrix()[row % daction[0]], above[member][row] + own.columns, daction[1]);
        }
    }
}
