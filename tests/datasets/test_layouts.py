import h5py
import numpy as np
import pytest

from pcwt.datasets import find_shapes, has_splits, load_entry
from pcwt.errors import PcwtError

TALL_IN_Y = np.random.default_rng(0).normal(size=(50, 3)) * [1, 9, 1]
TRIANGLE = "OFF3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n"


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_the_off_tree_without_its_metadata_files(tmp_path):
    shapes = ["bed/train/bed_1.off", "bed/test/bed_2.off", "cup/test/cup_1.OFF"]
    ignored = ["bed/test/._bed_2.off", "__MACOSX/bed/test/bed_2.off", ".DS_Store", "README.txt"]
    write_files(tmp_path / "ModelNet40", dict.fromkeys(shapes + ignored, TRIANGLE))
    for directory in (tmp_path, tmp_path / "ModelNet40"):
        assert has_splits(directory)
        assert [e.path.name for e in find_shapes(directory, "train")] == ["bed_1.off"]
        assert [(e.label, e.up) for e in find_shapes(directory, "test")] == [
            ("bed", "z"),
            ("cup", "z"),
        ]


def test_the_resampled_text_distribution(tmp_path):
    rows = "".join(f"{x},{y},{z},0,1,0\n" for x, y, z in TALL_IN_Y)
    files = {
        "modelnet40_train.txt": "bed_0001\n",
        "modelnet40_test.txt": "night_stand_0002\r\nbed_0002\r\n",
        "modelnet10_test.txt": "bed_0002\n",
        "modelnet40_shape_names.txt": "bed\nnight_stand\n",
        "night_stand/night_stand_0002.txt": rows,
    }
    write_files(tmp_path / "modelnet40_normal_resampled", files)
    present, absent = find_shapes(tmp_path, "test")
    assert (present.label, present.up) == ("night_stand", "y")
    assert load_entry(present).points.std(axis=0).argmax() == 2
    assert load_entry(present).normals[0].tolist() == [0, 0, 1]
    assert load_entry(present, "z").points.std(axis=0).argmax() == 1
    with pytest.raises(PcwtError, match=r"bed_0002\.txt: no such file"):
        load_entry(absent)


def test_the_hdf5_distribution(tmp_path):
    write_files(
        tmp_path, {"shape_names.txt": "bed\ncup\n", "test_files.txt": "data/ply_data_test0.h5"}
    )
    for part, labels in {"train0": [0], "test0": [1, 0], "test1": [1]}.items():
        with h5py.File(tmp_path / f"ply_data_{part}.h5", "w") as file:
            data = [TALL_IN_Y + 100 * index for index in range(len(labels))]
            file.create_dataset("data", data=data, compression="gzip")
            file["label"] = np.array(labels, np.uint8)[:, None]
    entries = find_shapes(tmp_path, "test")
    assert [entry.label for entry in entries] == ["cup", "bed", "cup"]
    assert len({entry.name for entry in entries}) == 3
    assert len(find_shapes(tmp_path, "train")) == 1
    cloud = load_entry(entries[1])
    assert cloud.placement.centre == pytest.approx(TALL_IN_Y.mean(axis=0) + 100)
    assert cloud.points.std(axis=0).argmax() == 2


def test_a_plain_directory_is_both_splits_and_lists_its_bad_files(tmp_path):
    write_files(
        tmp_path, {"a.off": TRIANGLE, "broken.npy": "", "notes.md": "", "cups/b.off": TRIANGLE}
    )
    np.save(tmp_path / "batch.npy", [TALL_IN_Y, TALL_IN_Y])
    (tmp_path / "cups" / "loop").symlink_to(tmp_path)
    entries = find_shapes(tmp_path, "test")
    assert not has_splits(tmp_path)
    assert entries == find_shapes(tmp_path, "train")
    names = ["a.off", "batch.npy:0", "batch.npy:1", "broken.npy", "cups/b.off"]
    assert [entry.name for entry in entries] == names


def test_directories_without_shapes_are_rejected(tmp_path):
    with pytest.raises(PcwtError, match="contains no shape files"):
        find_shapes(tmp_path, "test")
    with pytest.raises(PcwtError, match="no such directory"):
        find_shapes(tmp_path / "absent", "test")
