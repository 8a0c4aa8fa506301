from dataclasses import replace

from activesindy.inference.optima import NO_OPTIMA, failure


def test_a_search_in_which_every_start_diverged_is_reported():
    lost = replace(NO_OPTIMA, tried=12, outcome="failed")
    assert "only 0 of 12 starts" in failure({"model": lost}, "model").message
