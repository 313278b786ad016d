"""The data of the LSTM benchmarks, at the size of Mao et al.: 8,967 windows of 6 rows by 14 inputs."""

import numpy as np

import cloche
from cloche.climate.simulator import simulate
from cloche.evaluate.studies.sequences import Sequences

TRAINING_SAMPLES, VALIDATION_SAMPLES, WINDOW, FEATURE_COUNT, LEAD = 8967, 1582, 6, 14, 3
LOG_HELP = "a log with 75 days of air_temp (default: a simulated one)"


def build_datasets(path):
    """Return the training set, the validation set that follows it, and the °C in one unit of the output.

    Harmonics of the time of day replace the inputs that a log lacks.
    """
    log = cloche.read(path) if path else simulate(80)
    log = log[["air_temp", *log.columns.drop("air_temp")[: FEATURE_COUNT - 1]]]
    angle = 2 * np.pi * (log.index.hour + log.index.minute / 60) / 24
    time_features = {
        f"clock_{i}": np.sin((1 + i // 2) * angle + i % 2 * np.pi / 2) for i in range(FEATURE_COUNT - log.shape[1])
    }
    sequences = Sequences.from_log(log.assign(**time_features), log.air_temp, TRAINING_SAMPLES, WINDOW, LEAD)
    if len(sequences.valid_rows) < TRAINING_SAMPLES + VALIDATION_SAMPLES:
        raise SystemExit(
            f"{path} has {len(sequences.valid_rows)} windows; {TRAINING_SAMPLES + VALIDATION_SAMPLES} are needed."
        )
    training, validation, _ = np.split(sequences.valid_rows, [TRAINING_SAMPLES, TRAINING_SAMPLES + VALIDATION_SAMPLES])
    return sequences.build_dataset(training), sequences.build_dataset(validation), float(sequences.target_range)
