import numpy as np
import pytest
import tensorflow as tf

from drivetrain._runtime import xla


@pytest.fixture(autouse=True)
def kept(monkeypatch):
    monkeypatch.setattr(xla, "_kept", {})
    return xla._kept


def accumulator(name, *, factor=2.0, combine=tf.subtract, swap=False):
    """Its loop is a function of its own in the graph, so differences lie below the top."""
    total = tf.Variable(1.0, name=name)

    def add(x, repeats):
        def body(i):
            with tf.name_scope(name):
                pair = total * factor, x
                total.assign(combine(*(pair[::-1] if swap else pair)))
            return [i + 1]

        tf.while_loop(lambda i: i < repeats, body, [0])
        return {"total": total.read_value(), "nothing": None}

    return xla.FlatFunction(add, xla=True)


def test_functions_that_differ_only_in_names_share_a_program_but_no_variable(kept):
    one, other = accumulator("one"), accumulator("other")
    totals = [f(np.float32(3), 1)["total"].numpy() for f in (one, one, other)]
    assert totals == [-1, -5, -1]
    assert len(kept) == 1


def test_any_other_difference_gets_its_own_program(kept):
    variants = {}, {"factor": 5.0}, {"combine": tf.add}, {"swap": True}
    totals = [accumulator("a", **variant)(np.float32(3), 1)["total"] for variant in variants]
    totals.append(accumulator("a")(np.float32(3), 2)["total"])
    assert [total.numpy() for total in totals] == [-1, 2, 5, 1, -5]
    assert len(kept) == 5


def test_a_function_outlives_its_place_among_the_kept_and_joins_other_graphs(kept, monkeypatch):
    monkeypatch.setattr(xla, "_MAX_KEPT", 1)
    accumulator("first")(np.float32(3), 1)
    second = accumulator("second")
    twice = tf.function(lambda x: [second(x, 1)["total"] for _ in range(2)], autograph=False)
    assert [total.numpy() for total in twice(np.float32(3))] == [-1, -5]
    accumulator("third", factor=5.0)(np.float32(3), 1)
    assert len(kept) == 1
    assert second(np.float32(3), 1)["total"].numpy() == -13
