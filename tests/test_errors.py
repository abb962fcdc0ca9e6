import pytest

from subforest.core.errors import InputError, gathering_errors, raise_later
from subforest.core.phrases import entered_by, option


def test_outside_a_gathering_an_error_is_raised_at_once():
    with pytest.raises(InputError, match="First"):
        raise_later(InputError("First."))


def test_the_outermost_gathering_names_every_error_once():
    with pytest.raises(InputError) as stop, gathering_errors():
        with gathering_errors():
            raise_later(InputError("First.", code="one"))
        raise_later(InputError("First."))
        raise InputError("Second.")
    assert (str(stop.value), stop.value.code) == ("First.\nSecond.", "one")


def test_a_flag_is_ready_to_paste():
    with entered_by("command"):
        assert option("exclude", "date of death") == "--exclude 'date of death'"
