import numpy as np
import pytest

from pcwt.nn.models.classifier.model import CLASSIFIER_PATH, ShapeClassifier


@pytest.fixture(scope="module")
def classifier():
    return ShapeClassifier.load()


def test_the_pretrained_classifier_is_small_and_recognizes_a_chair(classifier, chair):
    assert CLASSIFIER_PATH.stat().st_size < 2_000_000 and len(classifier.class_names) == 40
    assert classifier.classify_cloud(chair) == "chair"
    assert classifier.classify_cloud(np.repeat(chair[::2, [1, 0, 2]], 3, axis=0)) == "chair"


def test_the_script_trains_on_the_training_split_alone(run_script, tmp_path, make_ellipsoid):
    radii = {"plate": (1, 1, 0.1), "rod": (0.1, 0.1, 1)}
    for name in radii:
        for split in ("train", "test"):
            (tmp_path / name / split).mkdir(parents=True)
        (tmp_path / name / "test" / "unreadable.npy").touch()
        for seed in range(5):
            points = make_ellipsoid(*radii[name], seed=seed).points
            np.save(tmp_path / name / "train" / f"{seed}.npy", points)
    output = tmp_path / "classifier.safetensors"
    run_script("benchmarks/train_classifier.py", tmp_path, output, "--epochs", 30)
    trained = ShapeClassifier.load(output)
    assert [trained.classify_cloud(make_ellipsoid(*r, seed=9).points) for r in radii.values()] == [
        *radii
    ]
