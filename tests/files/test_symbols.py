import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcwt.errors import PcwtError
from pcwt.files.symbols import get_sidecar_path, read_symbols, write_symbols
from pcwt.geometry.normalization import NormalizationTransform
from pcwt.symbols import ModelId, SymbolFile

SYMBOLS = np.array([1, 1j, -1, -1j], np.complex64)
MODEL = ModelId("small", "ab" * 32)
PLACEMENT = NormalizationTransform((500_000.125, 5_400_000.001, 312.0), 0.7, "y")
RECEIVED = SymbolFile(SYMBOLS, MODEL, PLACEMENT, np.array([0.1, np.inf, 0.05, 0.15]))

finite = st.floats(allow_nan=False, allow_infinity=False)
models = st.builds(
    ModelId, st.none() | st.text(), st.text("0123456789abcdef", min_size=8, max_size=64)
)
placements = st.builds(
    NormalizationTransform,
    st.tuples(finite, finite, finite),
    st.floats(1e-300, 1e300),
    st.sampled_from("zy"),
)


@st.composite
def symbol_files(draw):
    values = st.complex_numbers(width=64, allow_nan=False, allow_infinity=False)
    symbols = np.array(draw(st.lists(values, min_size=1, max_size=6)), np.complex64)
    variances = st.lists(st.floats(min_value=0), min_size=len(symbols), max_size=len(symbols))
    return SymbolFile(
        symbols,
        draw(st.none() | models),
        draw(st.none() | placements),
        draw(st.none() | variances.map(np.array)),
    )


@pytest.fixture
def path(tmp_path):
    write_symbols(tmp_path / "rx.npy", RECEIVED)
    return tmp_path / "rx.npy"


@settings(max_examples=50, derandomize=True, deadline=None)
@given(frame=symbol_files())
def test_every_file_reads_back_exactly_from_strict_json(tmp_path_factory, frame):
    path = tmp_path_factory.getbasetemp() / "any.npy"
    write_symbols(path, frame)
    json.loads(get_sidecar_path(path).read_text(), parse_constant=pytest.fail)
    loaded = read_symbols(path)
    assert np.load(path).dtype == np.complex64
    assert np.array_equal(loaded.symbols, frame.symbols)
    assert (loaded.model, loaded.placement) == (frame.model, frame.placement)
    assert np.array_equal(loaded.noise_variance, frame.noise_variance)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(frame=symbol_files(), index=st.integers(0))
def test_any_changed_symbol_is_rejected_until_meta_is_given(tmp_path_factory, frame, index):
    path = tmp_path_factory.getbasetemp() / "changed.npy"
    write_symbols(path, frame, force=True)
    changed = frame.symbols.copy()
    changed.view(np.uint32)[index % (2 * len(changed))] ^= 1
    np.save(path, changed)
    with pytest.raises(PcwtError, match="`meta`"):
        read_symbols(path)
    loaded = read_symbols(path, meta=get_sidecar_path(path))
    assert (loaded.model, loaded.placement, loaded.noise_variance) == (
        frame.model,
        frame.placement,
        None,
    )


def test_meta_that_matches_gives_the_channel_history(path):
    meta = get_sidecar_path(path).rename(path.with_name("elsewhere.json"))
    assert read_symbols(path, meta).noise_variance.tolist() == [0.1, np.inf, 0.05, 0.15]


def test_a_bare_array_reads_without_side_information(tmp_path):
    np.save(tmp_path / "own.npy", SYMBOLS.astype(">c16"))
    frame = read_symbols(tmp_path / "own.npy")
    assert frame.symbols.dtype == np.complex64
    assert frame.symbols.tolist() == SYMBOLS.tolist()
    assert (frame.model, frame.placement, frame.noise_variance) == (None, None, None)


def test_describe():
    summary = RECEIVED.describe()
    assert (summary["n"], summary["power"], summary["lost_symbols"]) == (8, 1, 1)
    assert summary["snr_db"] == pytest.approx(10)
    assert summary["placement"]["up"] == "y"


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.ones(4), "real-valued"),
        (np.array([1, np.nan], complex), "not finite"),
        (np.array([1e300], complex), "not finite"),
        (np.zeros(0, complex), "empty"),
        (np.ones((2, 2), complex), "one-dimensional"),
        (np.array([{}]), "array of numbers"),
    ],
)
def test_invalid_arrays_are_rejected(tmp_path, array, cause):
    np.save(tmp_path / "bad.npy", array)
    with pytest.raises(PcwtError, match=f"bad.npy: .*{cause}"):
        read_symbols(tmp_path / "bad.npy")


@pytest.mark.parametrize(
    ("byte_count", "cause"), [(0, "empty"), (3, "truncated"), (40, "truncated"), (-1, "truncated")]
)
def test_truncated_files_are_rejected(path, byte_count, cause):
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(PcwtError, match=f"rx.npy: .*{cause}"):
        read_symbols(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "version 2"),
        ({"format": "other"}, "format"),
        ({"model": {"name": "a", "hash": "abc"}}, "model"),
        ({"model": {"name": "a"}}, "hash"),
        ({"placement": {"centre": [0, 0, np.nan], "scale": 1, "up": "z"}}, "placement"),
        ({"placement": {"centre": [0, 0, 0], "scale": 0, "up": "z"}}, "placement"),
        ({"noise_variance": [1, 2]}, "noise_variance"),
        ({"noise_variance": -1}, "noise_variance"),
    ],
)
def test_invalid_sidecars_are_rejected(path, change, cause):
    sidecar = get_sidecar_path(path)
    sidecar.write_text(json.dumps(json.loads(sidecar.read_text()) | change))
    with pytest.raises(PcwtError, match=f"rx.npy.json: .*{cause}"):
        read_symbols(path)


def test_a_missing_meta_is_an_error(path):
    with pytest.raises(PcwtError, match=r"missing\.json: No such file"):
        read_symbols(path, path.with_name("missing.json"))


def test_no_array_is_left_when_its_sidecar_cannot_be_written(tmp_path):
    (tmp_path / "tx.npy.json").mkdir()
    with pytest.raises(PcwtError, match="a directory"):
        write_symbols(tmp_path / "tx.npy", RECEIVED)
    assert [path.name for path in tmp_path.iterdir()] == ["tx.npy.json"]


def test_paths_may_be_strings(tmp_path):
    write_symbols(f"{tmp_path}/rx.npy", RECEIVED)
    assert read_symbols(f"{tmp_path}/rx.npy", f"{tmp_path}/rx.npy.json").placement == PLACEMENT


@pytest.mark.parametrize(("original", "damaged"), [(b"'<c8'", b"',c8'"), (b"(4,)", b"((4,")])
def test_a_damaged_array_header_is_rejected(path, original, damaged):
    path.write_bytes(path.read_bytes().replace(original, damaged))
    with pytest.raises(PcwtError, match=r"rx\.npy: truncated, or not a \.npy array"):
        read_symbols(path)


@pytest.mark.parametrize("name", ["rx.npy", "rx.npy.json"])
def test_a_users_file_in_either_position_is_replaced_only_with_force(path, name):
    path.with_name(name).write_text("mine")
    with pytest.raises(PcwtError, match="force=True"):
        write_symbols(path, RECEIVED)
    assert path.with_name(name).read_text() == "mine"
    write_symbols(path, RECEIVED, force=True)
    assert read_symbols(path).placement == PLACEMENT


@pytest.mark.parametrize("interrupted_name", ["rx.npy", "rx.npy.json"])
def test_an_interrupted_write_leaves_no_array_with_another_sidecar(
    path, monkeypatch, interrupted_name
):
    replace_path, new_frame = Path.replace, SymbolFile(-SYMBOLS)

    def interrupt_rename(source, target):
        if target.name == interrupted_name:
            raise KeyboardInterrupt
        return replace_path(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", interrupt_rename)
        write_symbols(path, new_frame)
    assert not path.exists()
    write_symbols(path, new_frame)
    assert read_symbols(path).placement is None


def test_concurrent_writers_leave_one_matching_pair(path):
    def write_scaled(scale):
        write_symbols(
            path, SymbolFile(SYMBOLS * scale, MODEL, NormalizationTransform((0, 0, 0), scale))
        )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_scaled, range(1, 100)))
    frame = read_symbols(path)
    assert frame.symbols[0] == frame.placement.scale
    assert len(list(path.parent.iterdir())) == 2
