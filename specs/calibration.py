"""GR4J with a degree-day snow store, for the Fulda. Load it with --plugin calibration.py.

The equations are those of Perrin, Michel and Andréassian (2003). The potential evapotranspiration
is that of Oudin et al. (2005).
"""

from functools import cache
from pathlib import Path

import numpy as np

import gaexp

DATA_PATH = "data/fulda_climate.csv"
AREA_KM2 = 2976.41
LATITUDE_RADIANS = np.radians(50.7)
CALIBRATION_YEARS = (1980, 1984)  # 1979 is the warm-up, which fills the stores
VALIDATION_YEARS = (1985, 1988)


@cache
def load_records():
    """Return each day's year and temperature, and its rain, evapotranspiration and flow in mm."""
    columns = gaexp.read_table(Path(__file__).parent / DATA_PATH).columns
    dates, temperature = columns["date"].astype("M8[D]"), columns["tmean"]
    years = dates.astype("M8[Y]")
    evapotranspiration = compute_evapotranspiration((dates - years).astype(int) + 1, temperature)
    flow = columns["Q"] * 86.4 / AREA_KM2
    return years.astype(int) + 1970, temperature, columns["Prec"], evapotranspiration, flow


def compute_radiation(day_of_year, latitude):
    """Return the extraterrestrial radiation in MJ per square meter and day (FAO-56, eq. 21)."""
    angle = 2 * np.pi * day_of_year / 365
    declination = 0.409 * np.sin(angle - 1.39)
    sunset = np.arccos(-np.tan(latitude) * np.tan(declination))
    exposure = sunset * np.sin(latitude) * np.sin(declination)
    exposure += np.cos(latitude) * np.cos(declination) * np.sin(sunset)
    return 24 * 60 / np.pi * 0.082 * (1 + 0.033 * np.cos(angle)) * exposure


def compute_evapotranspiration(day_of_year, temperature):
    radiation = compute_radiation(day_of_year, LATITUDE_RADIANS)
    return radiation / 2.45 * np.maximum(temperature + 5, 0) / 100


@gaexp.kernel
def melt_snow(precipitation, temperature, threshold, melt_rate):
    """Return rain plus melt. The fraction that falls as snow goes from 1 to 0 over 2 degrees."""
    snow, water = 0.0, np.empty(len(precipitation))
    for day in range(len(water)):
        excess = temperature[day] - threshold
        snowfall = precipitation[day] * min(max(0.5 - excess / 2, 0.0), 1.0)
        melt = min(snow + snowfall, melt_rate * max(excess, 0.0))
        snow += snowfall - melt
        water[day] = precipitation[day] - snowfall + melt
    return water


@gaexp.kernel
def run_production_store(water, evapotranspiration, capacity):
    """Return the effective rainfall: what the soil does not retain, plus its percolation."""
    fill, runoff = 0.3, np.empty(len(water))
    for day in range(len(water)):
        net = water[day] - evapotranspiration[day]
        ratio = np.tanh(abs(net) / capacity)
        if net > 0:
            gain = (1 - fill**2) * ratio / (1 + fill * ratio)
        else:
            gain = -fill * (2 - fill) * ratio / (1 + (1 - fill) * ratio)
        fill += gain
        percolation = fill * (1 - 1 / np.sqrt(np.sqrt(1 + (4 / 9 * fill) ** 4)))
        fill -= percolation
        runoff[day] = percolation * capacity + (net - gain * capacity if net > 0 else 0.0)
    return runoff


@gaexp.kernel
def run_routing_store(routed, direct, exchange_rate, capacity):
    """Return the flow: the store's outflow plus direct runoff, both with groundwater exchange."""
    level, flow = 0.5 * capacity, np.empty(len(routed))
    for day in range(len(flow)):
        exchange = exchange_rate * (level / capacity) ** 3.5
        level = max(0.0, level + routed[day] + exchange)
        outflow = level * (1 - 1 / np.sqrt(np.sqrt(1 + (level / capacity) ** 4)))
        level -= outflow
        flow[day] = outflow + max(0.0, direct[day] + exchange)
    return flow


def compute_unit_hydrographs(time_base):
    """Return the daily weights of the routed and of the direct runoff. Each sums to 1."""
    time = np.minimum(np.arange(np.ceil(2 * time_base) + 1) / time_base, 2)
    cumulative = np.where(time < 1, time**2.5 / 2, 1 - (2 - time) ** 2.5 / 2)
    return np.diff(np.minimum(time, 1) ** 2.5), np.diff(cumulative)


def simulate_flow(soil, exchange, routing, delay, snow):
    """Return the flow of each day in mm."""
    _, temperature, precipitation, evapotranspiration, _ = load_records()
    water = melt_snow(precipitation, temperature, snow[0], snow[1])
    runoff = run_production_store(water, evapotranspiration, soil)
    hydrographs = compute_unit_hydrographs(delay)
    routed, direct = (np.convolve(runoff, weights)[: len(runoff)] for weights in hydrographs)
    return run_routing_store(0.9 * routed, 0.1 * direct, exchange, routing)


def compute_nse(simulated, period):
    """Return the Nash-Sutcliffe efficiency over `period`, its first and last year."""
    years, *_, observed = load_records()
    days = (period[0] <= years) & (years <= period[1])
    return 1 - np.mean((simulated[days] - observed[days]) ** 2) / np.var(observed[days])


@gaexp.function(depends_on=[DATA_PATH])
def calibration_nse(soil, exchange, routing, delay, snow):
    """The Nash-Sutcliffe efficiency of GR4J in the calibration period."""
    return compute_nse(simulate_flow(soil, exchange, routing, delay, snow), CALIBRATION_YEARS)


@gaexp.component("metric", tasks=("problem",), higher_is_better=True)
def validation_nse(solution):
    """The Nash-Sutcliffe efficiency of the solution in years that no optimizer has seen."""
    return compute_nse(simulate_flow(**solution), VALIDATION_YEARS)
