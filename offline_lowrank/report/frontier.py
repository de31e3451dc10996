"""The search for the best covered policy, in words."""

from offline_lowrank.report.formatting import Fields, interval, names, number

LEARNED = "learned policy"
_SEARCHES = {
    "known MDP": "The best policy at each level was solved for over the occupancies of the known MDP.",
    "learned model": "The best policy at each level was solved for over occupancies, in the penalised learned model.",
    "ladder": "Further policies were planned under other weights of the penalty. With networks those plans are short, "
    "so a full one may do better.",
}


def gap(result: Fields) -> list[str]:
    """The headline suboptimality. A stored result may have none."""
    if "best_covered" not in result:
        return []
    if (best := result["best_covered"]) is None:
        return [f"There is no best covered policy to compare it with. {result['best_covered_reason']}"]
    bound = "That is a lower bound on the gap to the best covered policy of all, which a search may miss."
    if best["role"] == "learned":
        judged = "is estimated to do" if result["value_source"] == "estimated" else "does"
        return [f"No covered policy that was found {judged} better, so its suboptimality against them is 0. {bound}"]
    how = [source] if (source := best["suboptimality_source"]) in ("exact", "estimated") else []
    if ends := interval(best, "suboptimality"):
        how.append(f"{result['interval_level']:.0%} interval {ends}")
    size = number(best["suboptimality"]) + (f" ({', '.join(how)})" if how else "")
    if source != "exact":
        bound = bound.replace("That is", "Up to the error of that figure, it is")
    return [f"Its suboptimality against the best covered policy found, {names([best])}, is {size}. {bound}"]


def method(result: Fields) -> str:
    found = result["frontier"]
    if found["search"] is None:
        return f"No further policies were searched for, so this shows the comparators alone. {found['search_reason']}"
    estimated = (
        " Each is placed by its estimated gap to the learned policy, on the episodes that both were fitted to. So it "
        "shares the error of the learned policy's estimate, and has no interval."
    )
    return _SEARCHES[found["search"]] + estimated * (result["value_source"] == "estimated")


def shown(result: Fields) -> list[Fields]:
    """The learned policy, and those others whose Ĉ speaks for all their steps."""
    return [point for point in result["frontier"]["points"] if point["role"] == "learned" or point["within_data"]]
