"""Stage 3: from a table's remaining columns to named channels, one for each sensor or device.

In import order:

    channel             the `Channel` type
    key_columns         columns that identify each row's greenhouse, device, probe or variable
    entities            Home Assistant's attribute columns
    classification      the quantity that a channel may measure
    device_names        the names of devices inside headers
    setpoints           the set-points that a plan can change
    fallback_names      names for the channels that measure no registered quantity
    houses              selecting one greenhouse
    splitting           an entry point: a wide or a long table -> channels
    naming              an entry point: assigning a name to each channel
"""
