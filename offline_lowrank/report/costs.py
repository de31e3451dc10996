"""What a report says of costs and of a budget."""

from offline_lowrank.report.formatting import number
from offline_lowrank.report.phrases import with_interval
from offline_lowrank.results.kinds import RunFields
from offline_lowrank.results.values import Returns
from offline_lowrank.unknown import Unknown


def name(result: RunFields) -> str:
    """The name of the cost, in the log's own words."""
    return result.table.roles.get("cost", ["cost"])[0] if result.table else "cost"


def shortfall(result: RunFields) -> str:
    """What a headline must add where the policy, or the log, does not keep to the budget."""
    if not (budget := result.budget):
        return ""
    if not budget.met:
        return " No plan was found that is safely within the budget."
    for who, own in (("It", result), ("The logging policy", result.comparators[0])):
        if own.mean_cost_interval and own.mean_cost_interval[0] > budget.limit:
            return f" {who} costs more than the budget."
    return ""


def of_the_rules(result: RunFields, rules: Returns) -> str:
    """A sentence to follow another. Rules imitate the policy, and so need not keep to its budget."""
    if not isinstance(cost := rules.mean_cost, float):
        return ""
    over = ", which is over the budget" if result.budget and cost > result.budget.limit else ""
    return f" Their {name(result)} comes to {with_interval(rules, 'mean_cost')}{over}."


def sentences(result: RunFields) -> list[str]:
    """The learned policy's cost beside the log's, and how it stands to any budget."""
    if (cost := result.mean_cost) is None:
        return []
    budget, ends, logging = result.budget, result.mean_cost_interval, result.comparators[0]
    if isinstance(cost, Unknown):
        found = [f"Its {name(result)} is not known. {cost.reason}"]
    else:
        each = "a decision" if result.horizon == 1 else "an episode"
        logged = f", and the log's to {number(logging.mean_cost)}" if isinstance(logging.mean_cost, float) else ""
        found = [f"Its {name(result)} comes to {with_interval(result, 'mean_cost')} {each}{logged}."]
    if budget and not budget.met:
        found.append(f"The budget is {number(budget.limit)}, and this is the cheapest plan that was found.")
    elif budget:
        doubt = "" if ends and ends[1] <= budget.limit else ", but the data does not rule out that it goes over"
        found.append(f"It was planned to keep to the budget of {number(budget.limit)}{doubt}.")
    return [
        " ".join(found + ["The policies that it is compared with ignore the budget."] * bool(budget and budget.price))
    ]
