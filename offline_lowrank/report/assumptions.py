"""What an estimated improvement rests on, and the test that would settle it, in words."""

from offline_lowrank.results.values import Improvement


def conditional(claim: str, row: Improvement) -> str:
    """A verdict's sentence, opening with how little confounding it bears. `claim` has no capital and no full stop."""
    if not (factor := row.confounding_to_overturn) or not (feature := row.strongest_feature):
        return f"{claim[0].upper()}{claim[1:]}."
    return (
        f"If nothing unrecorded moved the odds of the logged actions by a factor of {factor:.2f} or more, {claim}. "
        f"For scale, the strongest logged feature, “{feature.name}”, moves them by {feature.odds_factor:.2f}."
    )


def ab_test(row: Improvement, policy: str = "the learned policy") -> list[str]:
    if not (episodes := row.test_episodes):
        return []
    change = "loss" if (row.improvement or 0) < 0 else "gain"
    return [
        f"An A/B test of {policy} with {episodes:,} episodes in each arm would confirm its estimated {change} "
        "4 times in 5, if that is real."
    ]
