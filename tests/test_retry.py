from cloche.retry import ExponentialBackoff


def test_delay_doubles_up_to_the_maximum():
    backoff = ExponentialBackoff(initial_delay_s=2, max_delay_s=20)
    assert [backoff.compute_delay_s(failure_count) for failure_count in range(1, 7)] == [2, 4, 8, 16, 20, 20]


def test_delay_does_not_overflow():
    assert ExponentialBackoff(initial_delay_s=2, max_delay_s=600).compute_delay_s(10**6) == 600
