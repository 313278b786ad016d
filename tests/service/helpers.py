"""Plain functions and constants that the service's tests share."""

import math
import time

STEPS_PER_DAY = 144


def convert_to_records(frame):
    """Return the rows of `frame` as JSON records, without the NaN values."""
    return [
        {"time": timestamp.isoformat()} | {name: value for name, value in row.items() if not math.isnan(value)}
        for timestamp, row in zip(frame.index, frame.to_dict("records"), strict=True)
    ]


def hide_progress_bars(page):
    """Hide them after the next navigation. Without a GPU, their animation takes the core that training needs."""
    page.add_init_script(
        "(document.adoptedStyleSheets = [new CSSStyleSheet()])[0].insertRule('progress { display: none }')"
    )


def wait_until(condition, timeout_s=90):
    """Poll `condition` until it returns a true value, and return that."""
    deadline, interval_s = time.monotonic() + timeout_s, 0.001
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition was not met within {timeout_s} s."
        time.sleep(interval_s := min(2 * interval_s, 0.05))
    return result
