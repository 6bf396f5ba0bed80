import math

import pytest

from benchmarks import time_to_score


def outcome(seconds, reached=True, steps=1000):
    curve = [(steps / 2, seconds / 2, 0), (steps, seconds, 0)]
    return {"seconds": seconds if reached else math.inf, "curve": curve}


@pytest.mark.parametrize(
    ("theirs", "text"),
    [
        ([outcome(30)], "3.0×"),
        ([outcome(101, reached=False)], "more than 10×"),
        ([outcome(40, reached=False)], "more than 4.0×"),  # It ran out of steps first.
        ([outcome(10), outcome(20), outcome(50, reached=False)], "2.0×"),
        ([outcome(10, reached=False), outcome(20), outcome(50)], "more than 2.0×"),
    ],
)
def test_a_ratio_claims_no_more_than_the_peer_ran_for(theirs, text):
    assert time_to_score._ratio(theirs, ours=10) == text


def test_speed_is_compared_over_equal_steps():
    ours, theirs = outcome(10, steps=1000), outcome(24, steps=800)
    assert time_to_score._speed_ratio(ours, theirs) == pytest.approx(3)


def test_a_score_counts_only_once_fresh_episodes_confirm_it():
    judge = time_to_score.Judge(time_to_score.Race("", "CartPole-v1", 0, 30, 60, 1))
    calls = []

    def balance(observations):
        return (observations[:, 2] + observations[:, 3] > 0).astype(int)

    def balance_at_first(observations):
        calls.append(len(observations))
        return balance(observations) * (len(observations) == time_to_score.EPISODES)

    assert not judge.ends(balance_at_first, steps=1, seconds=5)
    assert time_to_score.CONFIRMING_EPISODES in calls
    assert judge.ends(balance, steps=2, seconds=7)
    assert (judge.outcome["steps"], judge.outcome["seconds"]) == (2, 7)
