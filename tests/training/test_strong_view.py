"""A strong view may begin late, and may be pulled towards the weak one."""

from helpers import CARTPOLE, same_weights, toy_agent, toy_batch

import pixelrl

LATE = CARTPOLE | {"strong_aug": "channel_mix", "invariance_weight": 2, "strong_after": 480, "updates_per_step": 1}


def test_the_strong_view_changes_nothing_before_it_begins_and_a_resume_across_its_start_is_exact():
    other = LATE | {"strong_aug": "cutout"}
    early, early_other = (pixelrl.train(**each | {"frames": 484, "update_every": 25}).out for each in (LATE, other))
    assert same_weights(early, early_other)
    whole, whole_other = (pixelrl.train(**each | {"frames": 700, "update_every": 25}).out for each in (LATE, other))
    assert not same_weights(whole, whole_other)
    assert same_weights(pixelrl.train(out=early, resume=True, frames=700).out, whole)


def test_the_invariance_loss_brings_a_strong_views_features_to_the_weak_views():
    def gap_after_learning(weight):
        agent = toy_agent(strong_aug="cutout", invariance_weight=weight, views=1)
        batch = toy_batch(agent)
        for _ in range(20):
            agent.update(batch, 0)
        weak, strong = agent.encode(batch).chunk(2)
        return (weak - strong).square().mean()

    assert gap_after_learning(2) < gap_after_learning(0) / 2
