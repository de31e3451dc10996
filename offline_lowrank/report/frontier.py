"""The search for the best covered policy, in words."""

from offline_lowrank.report.formatting import number
from offline_lowrank.report.phrases import interval
from offline_lowrank.results.kinds import RunFields
from offline_lowrank.results.policies import Frontier, FrontierPoint
from offline_lowrank.unknown import Unknown

LEARNED = "learned policy"
_SEARCHES = {
    "known MDP": "The best policy at each level was solved for over the occupancies of the known MDP.",
    "learned model": "The best policy at each level was solved for over occupancies, in the penalised learned model.",
    "ladder": "The further policies run from timid to bold: the learner's candidates, or plans under other penalties.",
}


def gap(result: RunFields) -> str:
    """The headline suboptimality."""
    if isinstance(best := result.best_covered, Unknown):
        return f"There is no best covered policy to compare it with. {best.reason}"
    bound = "That is a lower bound on the gap to the best covered policy of all, which a search may miss."
    if best.role == "learned":
        judged = "is estimated to do" if result.value_source == "estimated" else "does"
        return f"No covered policy that was found {judged} better, so its suboptimality against them is 0. {bound}"
    if best.suboptimality < 0:
        return (
            f"The learned policy goes beyond the policies that the data is known to cover. It returns "
            f"{number(-best.suboptimality)} more than the best of those that was found, “{best.name}”"
            f"{', by an estimate' * (best.suboptimality_source == 'estimated')}, "
            "and the data alone does not vouch for that gain."
        )
    how = [str(source)] if (source := best.suboptimality_source) in ("exact", "estimated") else []
    if ends := interval(best, "suboptimality"):
        how.append(f"{result.interval_level:.0%} interval {ends}")
    size = number(best.suboptimality) + (f" ({', '.join(how)})" if how else "")
    if source != "exact":
        bound = bound.replace("That is", "Up to the error of that figure, it is")
    return f"Its suboptimality against the best covered policy found, “{best.name}”, is {size}. {bound}"


def method(found: Frontier, estimated: bool) -> str:
    if isinstance(found.search, Unknown):
        return f"No further policies were searched for, so this shows the comparators alone. {found.search.reason}"
    caution = (
        " Each is placed by its estimated gap to the learned policy, on the episodes that both were fitted to. So it "
        "shares the error of the learned policy's estimate, and has no interval."
    )
    return _SEARCHES[found.search] + caution * estimated


def shown(result: RunFields) -> list[FrontierPoint]:
    """The learned policy, and those others whose Ĉ speaks for all their steps."""
    points = result.frontier.points if result.frontier else ()
    return [point for point in points if point.role == "learned" or point.within_data]
