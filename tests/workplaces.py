"""Three kinds of work whose true returns are known, each logged as its people would keep it.

A rule maps a frame of features to a frame of actions. `play` follows one, or the logging policy for None, and gives
every step as a row.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd


def drawn(rng, chances):
    return (chances.cumsum(axis=1) < rng.random((len(chances), 1))).sum(axis=1).clip(max=chances.shape[1] - 1)


def blanked(rng, values, share):
    return np.where(rng.random(len(values)) < share, np.nan, values)


def heating(rule, count, seed, hours=240):
    """Buildings, hour by hour. Heat costs more at the peak tariff, and an occupied building should be at 21 °C.

    The action is a continuous boiler power. Today's thermostat aims too low, and heats empty buildings.
    """
    rng, rows = np.random.default_rng(seed), []
    walls = np.array(["brick", "insulated", "glass"])[np.arange(count) % 3]
    loss = pd.Series(walls).map({"brick": 0.08, "insulated": 0.05, "glass": 0.11}).to_numpy()
    inside, weather = rng.normal(18, 1.5, count), rng.normal(0, 3, count)
    for step in range(hours):
        hour, weather = step % 24, 0.98 * weather + rng.normal(0, 0.6, count)
        outside = 5 + weather - 3 * np.cos(2 * np.pi * (hour - 3) / 24)
        occupied, peak = 8 <= hour < 18, 16 <= hour < 20
        seen = {"walls": walls, "hour": hour, "inside_c": inside.round(1)}
        seen["outside_c"], seen["occupied"] = blanked(rng, outside.round(1), 0.04), "yes" if occupied else "no"
        seen["tariff"] = "peak" if peak else "standard"
        usual = 4 + 1.5 * (19 - inside) + rng.normal(0, 2, count)
        power = np.clip(usual if rule is None else rule(pd.DataFrame(seen))["boiler_kw"].to_numpy(float), 0, 12).round(
            1
        )
        inside = inside + 0.3 * power - loss * (inside - outside) + rng.normal(0, 0.15, count)
        score = -(0.35 if peak else 0.15) * power - occupied * 0.8 * np.abs(inside - 21)
        when = pd.Timestamp("2024-01-08") + pd.Timedelta(hours=step)
        ids = [f"B-{number + 1:02}" for number in range(count)]
        rows.append(pd.DataFrame(seen | {"time": when, "building": ids, "boiler_kw": power, "score": score.round(3)}))
    return pd.concat(rows, ignore_index=True)


def heat_when_occupied(frame):
    wanted = frame.hour.between(5, 16)
    return pd.DataFrame({"boiler_kw": np.where(wanted, 4 + 3 * (21 - frame.inside_c), 0).clip(0, 12)})


OFFERS = np.array(["None", "email", "discount"])


def retention(rule, count, seed, months=6):
    """Subscribers, month by month, until they leave. An email keeps those who still log in, and a discount those
    who do not; both are wasted on the keen. Today's offers are drawn almost blindly, with logged chances.
    """
    rng, rows, here = np.random.default_rng(seed), [], np.ones(count, bool)
    plan, region = rng.choice(["basic", "plus", "family"], count), rng.choice(["EU", "NA", "APAC"], count)
    fee = pd.Series(plan).map({"basic": 10, "plus": 20, "family": 30}).to_numpy()
    keenness, age = rng.normal(0, 1, count), blanked(rng, rng.integers(18, 80, count), 0.15)
    ids, joined = np.array([f"C{number:06}" for number in range(count)]), rng.integers(1, 7, count)
    for month in range(months):
        logins = np.clip(10 + 5 * keenness, 0, None).round().astype(int)
        seen = pd.DataFrame({"plan": plan, "region": region, "age": age, "logins": logins, "tenure": month})
        chances = np.where((plan == "basic")[:, None], [0.3, 0.3, 0.4], [0.5, 0.3, 0.2])
        offer = drawn(rng, chances) if rule is None else pd.Index(OFFERS).get_indexer(rule(seen)["offer"])
        email, discount = offer == 1, offer == 2
        risk = -2 - 1.2 * keenness - 2.2 * discount * (logins < 7) + email * np.where(logins < 7, 0.3, -0.8)
        left = rng.random(count) < 1 / (1 + np.exp(-risk))
        revenue = ~left * fee * (1 - 0.3 * discount) - 0.5 * email
        dates = [f"2024-{each:02}-01" for each in joined + month]
        logged = {"offer": OFFERS[offer], "propensity_score": chances[np.arange(count), offer], "revenue": revenue}
        rows.append(seen.assign(customer=ids, month=dates, **logged, churned=np.where(left, "yes", "no"))[here])
        keenness, here = 0.85 * keenness + 0.15 * email + rng.normal(0, 0.4, count), here & ~left
    return pd.concat(rows, ignore_index=True)


def offer_by_logins(frame):
    return pd.DataFrame({"offer": np.select([frame.logins < 7, frame.logins < 16], ["discount", "email"], "None")})


DOSES = np.array([0, 5, 10, 20])


def dosing(rule, count, seed, days=8):
    """Patients, day by day, with two decisions and one outcome at discharge. The drug clears an infection and
    harms the kidneys, more so weak ones, and fluids protect them. Today's doses take no account of the kidneys.
    """
    rng, rows = np.random.default_rng(seed), []
    kidneys, ward = rng.choice(["normal", "impaired"], count, p=[0.6, 0.4]), rng.choice(["North", "East"], count)
    marker, strain, weight = rng.uniform(4, 9, count), rng.uniform(0, 0.5, count), rng.normal(78, 12, count).round()
    admitted = pd.Timestamp("2024-03-01 08:00") + pd.to_timedelta(rng.integers(0, 200, count), "D")
    for day in range(days):
        seen = pd.DataFrame({"ward": ward, "kidneys": kidneys, "weight_kg": blanked(rng, weight, 0.1), "day": day})
        seen["marker"], seen["creatinine"] = marker.round(1), blanked(rng, (0.8 + strain).round(2), 0.1)
        if rule is None:
            chances = np.where((marker > 4)[:, None], [0.15, 0.3, 0.3, 0.25], [0.3, 0.3, 0.25, 0.15])
            dose, fluids = DOSES[drawn(rng, chances)], (rng.random(count) < 0.4).astype(int)
        else:
            dose, fluids = rule(seen)[["dose_mg", "fluids"]].to_numpy(int).T
        marker = np.clip(marker + 0.3 - 0.4 * np.sqrt(dose) + 0.15 * fluids + rng.normal(0, 0.3, count), 0, None)
        harm = dose * np.where(kidneys == "impaired", 0.03, 0.008) * (1 - 0.6 * fluids)
        strain = np.clip(0.9 * strain + harm + rng.normal(0, 0.03, count), 0, None)
        outcome = (100 - 8 * marker - 20 * strain + rng.normal(0, 5, count)).round() if day == days - 1 else np.nan
        when = (admitted + pd.Timedelta(days=day)).strftime("%d/%m/%Y %H:%M")
        logged = {"dose_mg": dose.astype(float), "fluids": fluids, "recovery": outcome, "discharged": day == days - 1}
        rows.append(seen.assign(patient=np.arange(count) + 70_001, given_at=when, **logged))
    return pd.concat(rows, ignore_index=True)


def dose_by_kidneys(frame):
    dose = np.where(frame.marker < 0.7, 0, np.where((frame.kidneys == "impaired") | (frame.marker < 2), 10, 20))
    return pd.DataFrame({"dose_mg": dose, "fluids": (dose > 0).astype(int)})


class Workplace(NamedTuple):
    """`sizes` are the arguments of `play` that give a little over 30,000 rows, less the share that is `lost`."""

    play: Callable
    good_rule: Callable
    columns: dict
    sizes: dict
    lost: float = 0.0

    @property
    def options(self):
        return [part for role, names in self.columns.items() for part in ("--column", f"{role}={names}")]

    @property
    def roles(self):
        return self.options[1::2]

    def log(self, seed, **sizes):
        """Sorted by time, or not at all, and never by episode."""
        frame = self.play(None, seed=seed, **(sizes or self.sizes))
        return frame[np.random.default_rng(seed).random(len(frame)) >= self.lost].reset_index(drop=True)

    def value(self, rule, count=4000):
        """The mean return, with the same luck for every rule."""
        count = count // 20 if self.play is heating else count
        return float(self.play(rule, count, 987_654)[self.columns["reward"]].sum() / count)


WORKPLACES = {
    "heating": Workplace(
        heating,
        heat_when_occupied,
        {"episode": "building", "action": "boiler_kw", "reward": "score"},
        {"count": 12, "hours": 2526},
        lost=0.01,
    ),
    "retention": Workplace(
        retention,
        offer_by_logins,
        {"episode": "customer", "action": "offer", "reward": "revenue", "terminal": "churned"},
        {"count": 6750},
    ),
    "dosing": Workplace(
        dosing,
        dose_by_kidneys,
        {"episode": "patient", "action": "dose_mg,fluids", "reward": "recovery", "terminal": "discharged"},
        {"count": 3750},
    ),
}


def one_offer(useless=False):
    """One decision a row, with logged chances: a banner that suits phones, and another that suits the loyal."""

    def play(rule, count, seed):
        rng, banners = np.random.default_rng(seed), np.array(["plain", "app", "club"])
        seen = pd.DataFrame({"device": rng.choice(["phone", "desktop"], count), "visits": rng.poisson(6, count)})
        chances = np.where((seen.visits > 6).to_numpy()[:, None], [0.6, 0.2, 0.2], [0.4, 0.3, 0.3])
        shown = drawn(rng, chances)  # also under a rule, so that every policy has the same luck
        shown = shown if rule is None else pd.Index(banners).get_indexer(rule(seen)["banner"])
        effect = (shown == 1) * np.where(seen.device == "phone", 3, -2) + (shown == 2) * 0.8 * (seen.visits - 6)
        spent = (10 + 0.5 * seen.visits + effect * (not useless) + rng.normal(0, 4, count)).round(2)
        return seen.assign(banner=banners[shown], propensity=chances[np.arange(count), shown], spent=spent)

    def rule(frame):
        phone = frame.device == "phone"
        return pd.DataFrame({"banner": np.select([frame.visits > 6 + 3 * phone, phone], ["club", "app"], "plain")})

    return Workplace(play, rule, {"action": "banner", "reward": "spent"}, {"count": 4000})
