import numpy as np
import pytest

from drivetrain.environments.built_in.classification_bandit import ClassificationBandit
from tests.fakes import L


def test_only_the_right_class_pays():
    labels = [2, 0, 1]
    env, seen = ClassificationBandit([[0.0], [10.0], [20.0]], labels, seed=0), set()
    for action in [0, 1, 2] * 30:
        observation = env.reset().observation
        example = env.get_info()["example"]
        assert observation.tolist() == [10 * example]
        step = env.step(action)
        assert (step.step_type, step.reward, step.discount) == (L, action == labels[example], 0)
        seen.add((example, action))
    assert len(seen) == 9


@pytest.mark.parametrize(("stored", "observed"), [("uint8", "uint8"), ("float64", "float32")])
def test_arrays_from_files(tmp_path, stored, observed):
    np.save(tmp_path / "x.npy", np.full((1, 2, 2), 7, stored))
    np.save(tmp_path / "y.npy", [1.0])
    env = ClassificationBandit(tmp_path / "x.npy", str(tmp_path / "y.npy"), num_classes=5)
    expected = np.full((2, 2), 7, observed)
    np.testing.assert_array_equal(env.reset().observation, expected, strict=True)
    assert env.action_spec().maximum == 4
    assert env.step(1).reward == 1


def test_a_file_of_pickled_objects_is_refused(tmp_path):
    np.save(tmp_path / "x.npy", np.array([{}], object))
    with pytest.raises(ValueError, match=r"features \(.*x.npy\) must be an array or a .npy file"):
        ClassificationBandit(tmp_path / "x.npy", [0])


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        ([[1]], None, "labels is missing"),
        ([], [], "features must hold numbers"),
        ([[1], [1, 2]], [0, 1], "features must be an array"),
        ([[1], [np.nan]], [0, 1], "features is not finite in row 1"),
        ([[1], [2]], ["cat", "dog"], "labels must hold numbers"),
        ([[1], [2]], [[1, 0], [0, 1]], r"labels must have shape \(2,\)"),
        ([[1], [2]], [1, -1], "integers from 0, got -1 in row 1"),
        ([[1], [2]], [0.5, 1], "integers from 0, got 0.5 in row 0"),
        ([[1], [2]], [0, 2], "num_classes must be an integer of at least 3"),
    ],
)
def test_bad_arguments(features, labels, message):
    with pytest.raises(ValueError, match=message):
        ClassificationBandit(features, labels, num_classes=2)
