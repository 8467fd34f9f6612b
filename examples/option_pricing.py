"""Price European and Asian calls by Monte Carlo, and check the first by Black and Scholes."""

import math

from _gallery import check, picture, progress, start

import fuseray as fr

SPOT, RATE, VOLATILITY = 100.0, 0.05, 0.3  # The options run for one year.


def simulate(paths, steps):
    """Return the last and the mean price along each path."""
    rng = fr.random.default_rng(0)
    drift, spread = (RATE - VOLATILITY**2 / 2) / steps, VOLATILITY / math.sqrt(steps)
    price, total = fr.full(paths, SPOT, fr.float32), 0
    for _ in progress(steps):
        price = price * fr.exp(drift + spread * rng.standard_normal(paths, fr.float32))
        total = total + price
        fr.eval(price, total)  # One short kernel compiles sooner than several long ones.
    return price, total / steps


def value(prices, strikes):
    """Return the discounted mean payoff at each strike, and its standard error."""
    payoffs = math.exp(-RATE) * fr.maximum(prices - strikes[:, None], 0)
    return payoffs.mean(axis=1), payoffs.std(axis=1) / math.sqrt(len(prices))


def black_scholes(strikes):
    upper = (fr.log(SPOT / strikes) + RATE) / VOLATILITY + VOLATILITY / 2
    share, cash = (fr.special.erfc(-d / math.sqrt(2)) / 2 for d in (upper, upper - VOLATILITY))
    return SPOT * share - strikes * math.exp(-RATE) * cash


chosen = start(__doc__, size=(1_000_000, 1000, "paths"), steps=(252, 1, "dates in the year"))
strikes = fr.linspace(60, 160, 21, dtype=fr.float32)
last, mean = simulate(chosen.size, chosen.steps)
(european, error), (asian, _) = value(last, strikes), value(mean, strikes)
exact = black_scholes(strikes)
check("largest miss, in standard errors", (abs(european - exact) / error).max(), 0, within=4)

with picture(chosen.output) as window:
    window.hist(last, 80, (0, 300), title="Price", label="after a year")
    window.hist(mean, 80, (0, 300), alpha=0.6, label="mean over the year").axes.legend()
    window.plot(strikes, exact, cell=(0, 1), title="Value of a call", label="Black-Scholes")
    window.scatter(strikes, european, cell=(0, 1), c="black", label="European")
    window.scatter(strikes, asian, cell=(0, 1), c="C1", label="Asian").axes.legend()
    window.set_labels("strike", cell=(0, 1))
