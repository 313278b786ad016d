"""Stage 5: from converted channels to one series for each column, without faults, on a regular grid.

In import order:

    faults              detecting sentinels, impossible values, spikes and stuck sensors
    outlier_dates       dropping rows that are dated far from the rest
    grid                the regular grid, and averaging onto it
    interval_means      readings that are the mean of the interval before their timestamp
    on_change           forward-filling channels that are logged only on a change
    duplicate_times     rows of one channel that share a time
    merging             concatenating one sensor's channels from several files
    probes              averaging several probes of one quantity
    resampling          an entry point: channels -> the log
    diagnostics         notes and errors about the coverage and plausibility of the result
"""
