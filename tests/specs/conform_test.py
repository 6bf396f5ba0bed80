import collections
import pickle
import re

import numpy as np
import pytest

from drivetrain.specs.array_spec import ArraySpec
from drivetrain.specs.conform import SpecError, conformer
from tests import fakes


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (2.0, np.int32),
        (True, np.float32),
        (1, bool),
        (0.1, np.float32),
        (np.inf, np.float32),
        (np.int64(255), np.uint8),
        ([1, 2], np.float32),
        ("abcd", str),
        (["abc", "d"], "U3"),
        ([b"abc", b"d"], "S3"),
    ],
)
def test_a_value_that_survives_is_cast(value, dtype):
    result = conformer(ArraySpec(np.shape(value), dtype), "x")(value)
    fakes.assert_same(result, np.array(value, dtype))


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (2.5, np.int32),
        (-1, np.uint8),
        (256, np.uint8),
        (2**70, np.int64),
        (np.nan, np.int32),
        (2, bool),
        (1e300, np.float32),
        (None, np.float32),
        ("1", np.float32),
        (1j, np.float32),
        ("abcd", "U3"),
        (np.str_("abcd"), "U3"),
        (np.bytes_(b"abcd"), "S3"),
    ],
)
def test_a_value_that_would_change_is_refused(value, dtype):
    with pytest.raises(
        SpecError, match=rf"^x: expected .*{re.escape(str(np.dtype(dtype)))}.*, got "
    ):
        conformer(ArraySpec((), dtype), "x")(value)


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        (([1, 2.5],), "x['arm'][0] in row 1: expected a value that fits int32, got 2.5."),
        (([None, 1],), "x['arm'][0] in row 0: expected a number (int32), got None."),
        (([1, 2, 3],), "x['arm'][0]: expected shape (2,), got shape (3,)."),
        ({"a": 1}, "x['arm']: expected a tuple of length 1, got a dict with keys ['a']."),
    ],
)
def test_errors_name_the_path_the_row_and_both_sides(arm, message):
    with pytest.raises(SpecError) as caught:
        conformer({"arm": (fakes.INTEGER,)}, "x", batch_size=2)({"arm": arm})
    assert str(caught.value) == message
    assert str(pickle.loads(pickle.dumps(caught.value))) == message


def test_the_result_shares_no_memory():
    value = np.zeros(2, np.float32)
    assert not np.shares_memory(conformer(ArraySpec((2,), np.float32), "x")(value), value)


def test_dicts_are_matched_by_key():
    conform = conformer({"a": fakes.INTEGER, "b": fakes.INTEGER}, "x")
    assert conform(collections.OrderedDict(b=2, a=1)) == {"a": 1, "b": 2}
