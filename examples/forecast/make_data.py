"""make_data.py [HOURS] writes a toy town's hourly power load, in MW, for job.yaml into the current folder."""

import sys

import numpy as np

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    hour = np.arange(int(sys.argv[1]) if sys.argv[1:] else 2 * 365 * 24)
    day, year = 2 * np.pi * hour / 24, 2 * np.pi * hour / (365 * 24)
    weather = np.convolve(rng.normal(0, 0.3, len(hour)), 0.99 ** np.arange(500))[: len(hour)]
    temperature = 10 - 10 * np.cos(year) - 3 * np.cos(day) + weather
    is_weekend = hour // 24 % 7 >= 5
    activity = (100 - 60 * np.cos(day) - 30 * np.cos(2 * day)) * np.where(is_weekend, 0.6, 1)
    load = rng.normal(300 + activity + 6 * np.maximum(15 - temperature, 0), 5)
    np.savetxt("load.csv", np.column_stack([load, temperature, is_weekend]), "%.5g", ",",
               header="load,temperature,is_weekend", comments="")
