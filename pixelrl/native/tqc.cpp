// TQC's update and its exploring action, on the very tensors that agents/actor_critic.py would change.
// That file defines the algorithm, and tests hold this one to it. binding.py mirrors the structs.
#include <optional>

#include "encoder.hpp"
#include "losses.hpp"
#include "partner.hpp"
#include "shift.hpp"

// The deep encoder's passes in bfloat16 need the instruction. Without it they are left out, and PyTorch does them.
#if !REDUCED || defined(__AVX512BF16__)
#if REDUCED
#include "deep_bfloat16.hpp"
#else
#include "deep_float32.hpp"
#endif
extern "C" void deep_forward(const deep::Pass& pass) { pass.in_groups(&deep::Convolutions::forward); }
extern "C" void deep_backward(const deep::Pass& pass) { pass.in_groups(&deep::Convolutions::backward); }
#endif

struct Agent {
    Network encoder, critic, actor, predictor, temperature;
    EncoderShape shape;
    int32_t features, actions, hidden, critics, quantiles, dropped, n_step;
    float log_std_centre, log_std_reach, target_entropy, prediction_weight, latent_weight, latent_temperature;

    float alpha() const { return std::exp(*temperature.weights); }
    Perceptron actor_head(Parameters from) const { return {from, {features, hidden, hidden, 2 * actions}}; }
    Perceptron critic_head(Parameters from, int member) const {
        return {from, {features + actions, hidden, hidden, quantiles}, member, critics};
    }
    Perceptron predictor_head() const { return {predictor.learning(), {features + actions, hidden, 1 + features}}; }
    Draw draw(const Matrix& outputs, const float* noise) const {
        return {outputs, noise, log_std_centre, log_std_reach};
    }
};

// With stacks, the update writes their features. Without, it reads the features.
struct Batch {
    const uint8_t *stacks, *next_stacks;
    float *features, *next_features, *action, *reward, *discount, *noise;
    int32_t size, views, next_views, actor_due, targets_due, threads;
};

struct Metrics {
    float target, value, critic_loss, quantile_spread, prediction_loss, actor_loss, entropy, temperature;
};

namespace {

Matrix beside(const Matrix& features, const Matrix& actions) {
    const Matrix both(features.rows, features.columns + actions.columns);
    both.some_columns(0, features.columns).assign(features);
    both.some_columns(features.columns, actions.columns).assign(actions);
    return both;
}

Matrix target_atoms(const Agent& agent, const Batch& batch, const Matrix& next_features) {
    const Draw next = agent.draw(agent.actor_head(agent.actor.fixed()).forward(next_features), batch.noise);
    const Matrix inputs = beside(next_features, next.actions), pooled(inputs.rows, agent.critics * agent.quantiles);
    for (int member = 0; member < agent.critics; member++)
        pooled.some_columns(member * agent.quantiles, agent.quantiles)
            .assign(agent.critic_head(agent.critic.following(), member).forward(inputs));

    const Matrix atoms(batch.size, agent.critics * (agent.quantiles - agent.dropped)), sorted(1, pooled.columns);
    for (int row = 0; row < batch.size; row++) std::fill_n(atoms[row], atoms.columns, batch.reward[row]);
    const float alpha = agent.alpha();
    for (int row = 0; row < pooled.rows; row++) {
        sort_into(sorted.data, pooled[row], pooled.columns);
        const float share = batch.discount[row % batch.size] / batch.next_views, cost = alpha * next.log_probs[row];
        float* total = atoms[row % batch.size];
        for (int j = 0; j < atoms.columns; j++) total[j] += share * (sorted.data[j] - cost);
    }
    return atoms;
}

// A head on the features and the action, between its forward and its backward pass.
struct Head {
    Perceptron network;
    Matrix outputs, dfeatures;
    Metrics metrics = {};

    explicit Head(Perceptron network) : network(std::move(network)) {}

    // A loss has replaced the outputs with their gradient.
    void backward(int features) {
        if (features) dfeatures = Matrix(outputs.rows, features).fill(0);
        network.backward(outputs, dfeatures);
    }
};

// The learning encoder's pass in two pieces, each with a gradient of its own. The smaller goes backward on the
// thread that also improves the heads.
struct SplitEncoder {
    const Matrix spare_gradient;
    Encoder larger, smaller;
    const int cut, rest;

    SplitEncoder(const Agent& agent, const uint8_t* stacks, const Matrix& features)
        : spare_gradient(Matrix(1, agent.encoder.size).fill(0)), larger(agent.shape, agent.encoder.learning()),
          smaller(agent.shape, {agent.encoder.weights, spare_gradient.data}), cut(features.rows * 3 / 4),
          rest(features.rows - cut) {
        features.some_rows(0, cut).assign(larger.forward(stacks, cut));
        features.some_rows(cut, rest).assign(smaller.forward(stacks + size_t(cut) * agent.shape.bytes(), rest));
    }
};

void regress(const Agent& agent, const Matrix& quantiles, const Matrix& atoms, Metrics& metrics) {
    const float share = 1.f / agent.critics, lowest = mean(quantiles.some_columns(0, 1)),
                highest = mean(quantiles.some_columns(agent.quantiles - 1, 1));
    metrics.value = share * mean(quantiles), metrics.quantile_spread = share * (highest - lowest);
    metrics.critic_loss = quantile_huber(quantiles, atoms, share);
}

float predict(const Agent& agent, const Batch& batch, const Matrix& predicted, const Matrix& next_features) {
    float loss = 0;
    for (int row = 0; row < predicted.rows; row++) {
        const float error = predicted[row][0] - batch.reward[row % batch.size] / agent.n_step;
        loss += error * error / predicted.rows;
        predicted[row][0] = agent.prediction_weight * 2 * error / predicted.rows;
    }
    const float weight = agent.latent_weight / batch.views;
    for (int view = 0; view < batch.views; view++) {
        const Matrix latents = predicted.block(view * batch.size, batch.size, 1, agent.features);
        const Matrix actual = next_features.some_rows(view % batch.next_views * batch.size, batch.size);
        loss += weight * info_nce(latents, actual, agent.latent_temperature, agent.prediction_weight * weight);
    }
    return loss;
}

void improve_policy(const Agent& agent, const Matrix& features, const float* noise, Metrics& metrics) {
    Perceptron actor = agent.actor_head(agent.actor.learning());
    const Draw draw = agent.draw(actor.forward(features), noise);
    const Matrix inputs = beside(features, draw.actions), dactions = Matrix(features.rows, agent.actions).fill(0);
    const float log_prob = sum(draw.log_probs.data(), features.rows) / features.rows, alpha = agent.alpha();
    metrics.actor_loss = alpha * log_prob, metrics.entropy = -log_prob, metrics.temperature = alpha;
    for (int member = 0; member < agent.critics; member++) {
        Perceptron critic = agent.critic_head(agent.critic.fixed(), member);
        const Matrix quantiles = critic.forward(inputs);
        metrics.actor_loss -= mean(quantiles) / agent.critics;
        critic.backward(quantiles.fill(-1.f / features.rows / agent.quantiles / agent.critics), dactions,
                        agent.features);
    }
    actor.backward(draw.backward(dactions, alpha / features.rows));
    *agent.temperature.gradient = -(log_prob + agent.target_entropy);
    agent.actor.descend(false), agent.temperature.descend(false);
}

}  // namespace

// Three rounds of two jobs each. The sums are the same on one thread and on two.
extern "C" void update(const Agent& agent, const Batch& batch, Metrics& metrics) {
    [[maybe_unused]] const FlushSubnormals flushing;
    const Partner partner(batch.threads > 1);
    const Matrix features(batch.features, batch.views * batch.size, agent.features);
    const Matrix next_features(batch.next_features, batch.next_views * batch.size, agent.features);
    std::optional<SplitEncoder> encoder;
    std::vector<Head> heads;
    for (int member = 0; member < agent.critics; member++)
        heads.emplace_back(agent.critic_head(agent.critic.learning(), member));
    const bool predicts = batch.stacks && agent.predictor.size;
    if (predicts) heads.emplace_back(agent.predictor_head());
    Matrix atoms;

    auto estimate = [&] {
        if (batch.stacks) encoder.emplace(agent, batch.stacks, features);
        const Matrix inputs = beside(features, Matrix(batch.action, batch.size, agent.actions));
        for (Head& head : heads) head.outputs = head.network.forward(inputs);
    };
    auto aim = [&] {
        const Parameters weights = agent.encoder.slow ? agent.encoder.following() : agent.encoder.fixed();
        if (batch.stacks)
            next_features.assign(Encoder(agent.shape, weights).forward(batch.next_stacks, next_features.rows));
        atoms = target_atoms(agent, batch, next_features);
    };
    partner.both(estimate, aim);

    auto through_every_other_head = [&](int first) {
        for (int i = first; i < int(heads.size()); i += 2) {
            Head& head = heads[i];
            if (i < agent.critics) regress(agent, head.outputs, atoms, head.metrics);
            else head.metrics.prediction_loss = predict(agent, batch, head.outputs, next_features);
            head.backward(encoder ? agent.features : 0);
        }
    };
    partner.both([&] { through_every_other_head(0); }, [&] { through_every_other_head(1); });
    metrics = {mean(atoms)};
    for (const Head& head : heads) {
        metrics.value += head.metrics.value, metrics.quantile_spread += head.metrics.quantile_spread;
        metrics.critic_loss += head.metrics.critic_loss, metrics.prediction_loss += head.metrics.prediction_loss;
    }

    auto dfeatures = [&](int first, int count) {
        const Matrix total = heads[0].dfeatures.some_rows(first, count);
        for (size_t i = 1; i < heads.size(); i++) add(total.data, heads[i].dfeatures[first], count * agent.features);
        return total;
    };
    auto most_of_encoder = [&] {
        if (encoder) encoder->larger.backward(dfeatures(0, encoder->cut));
    };
    auto all_else = [&] {
        if (encoder) encoder->smaller.backward(dfeatures(encoder->cut, encoder->rest));
        if (predicts) agent.predictor.descend(false);
        agent.critic.descend(batch.targets_due);
        const float* noise = batch.noise + next_features.rows * agent.actions;
        if (batch.actor_due) improve_policy(agent, features.some_rows(0, batch.size), noise, metrics);
    };
    partner.both(most_of_encoder, all_else);
    if (encoder) {
        add(agent.encoder.gradient, encoder->spare_gradient.data, agent.encoder.size);
        agent.encoder.descend(batch.targets_due);
    }
}

// `action` comes in as standard normal noise.
extern "C" void explore(const Agent& agent, void* obs, float* action) {
    const Matrix features = agent.encoder.size
                                ? Encoder(agent.shape, agent.encoder.fixed()).forward(static_cast<uint8_t*>(obs), 1)
                                : Matrix(static_cast<float*>(obs), 1, agent.features);
    const Draw draw = agent.draw(agent.actor_head(agent.actor.fixed()).forward(features), action);
    std::copy_n(draw.actions.data, agent.actions, action);
}
