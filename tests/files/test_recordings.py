import json
import tarfile
import warnings
from io import BytesIO

import numpy as np
import pytest
import sigmf
from scipy.io import wavfile

from pcwt.errors import PcwtError
from pcwt.files.recordings import open_recording
from pcwt.files.sample_formats import COMPONENT_DTYPES, read_sample_chunks
from pcwt.files.sample_writer import open_sample_writer

SAMPLES = np.array([0.5, -0.25j, 0.125 + 0.75j], np.complex64)


def write_samples(path, samples=SAMPLES, sample_format=None, **keywords):
    with open_sample_writer(
        path, sample_format, 2e6, {"samples_per_symbol": 8}, **keywords
    ) as writer:
        writer.write_burst(samples[:1])
        writer.write_burst(samples[1:])


def read_samples(path, sample_format=None):
    return np.concatenate(list(open_recording(path, sample_format).read_chunks()))


def write_metadata(path, fields, captures=()):
    fields = {"core:datatype": "cf32_le", **fields}
    path.write_text(json.dumps({"global": fields, "captures": captures}))


@pytest.fixture
def path(tmp_path):
    write_samples(tmp_path / "a.b.sigmf-meta")
    return tmp_path / "a.b.sigmf-meta"


@pytest.mark.parametrize("sample_format", COMPONENT_DTYPES)
def test_the_sigmf_package_validates_and_reads_each_format(path, sample_format):
    write_samples(path, sample_format=sample_format)
    with warnings.catch_warnings(action="error"):  # an undeclared extension only warns
        sigmf_file = sigmf.fromfile(str(path))
        sigmf_file.validate()
    np.testing.assert_allclose(sigmf_file.read_samples(), SAMPLES, atol=0.015)
    assert sigmf_file.get_global_field("core:sample_rate") == 2e6
    assert [entry["core:sample_start"] for entry in sigmf_file.get_annotations()] == [0, 1]


@pytest.mark.parametrize("suffix", [".sigmf-meta", ".sigmf-data"])
def test_either_file_opens_the_pair(path, suffix):
    recording = open_recording(path.with_suffix(suffix))
    assert (recording.sample_rate_hz, recording.samples_per_symbol) == (2e6, 8)
    assert read_samples(path.with_suffix(suffix)).tolist() == SAMPLES.tolist()


def test_an_archive_from_the_sigmf_package_is_read(path, tmp_path):
    sigmf.fromfile(str(path)).archive(str(tmp_path / "x.sigmf"))
    assert read_samples(tmp_path / "x.sigmf").tolist() == SAMPLES.tolist()


def test_a_compressed_archive_is_read_unless_it_has_several_recordings(path, tmp_path):
    def write_archive(*stems):
        with tarfile.open(tmp_path / "x.sigmf.gz", "w:gz") as archive:
            for stem in stems:
                for suffix in (".sigmf-meta", ".sigmf-data"):
                    archive.add(path.with_suffix(suffix), f"x/{stem}{suffix}")
        return tmp_path / "x.sigmf.gz"

    assert read_samples(write_archive("x", "._x")).tolist() == SAMPLES.tolist()
    with pytest.raises(PcwtError, match="holds 2 recordings"):
        open_recording(write_archive("x", "y"))


def test_a_non_conforming_dataset_loses_its_headers_and_trailer(path):
    data = SAMPLES.astype(">c8").tobytes()
    path.with_name("radio.bin").write_bytes(b"head" + data[:16] + b"mid" + data[16:] + b"a trailer")
    fields = {"core:datatype": "cf32_be", "core:dataset": "radio.bin", "core:trailing_bytes": 9}
    captures = [{"core:sample_start": k, "core:header_bytes": size} for k, size in [(0, 4), (2, 3)]]
    write_metadata(path, fields, captures)
    assert read_samples(path).tolist() == SAMPLES.tolist()


@pytest.mark.parametrize(
    ("dtype", "scale", "zero"), [("i2", 2**15, 0), ("u1", 128, 128), ("f4", 1, 0)]
)
def test_a_wav_file_holds_i_then_q(tmp_path, dtype, scale, zero):
    channels = (SAMPLES.view("f4").reshape(-1, 2) * scale + zero).astype(dtype)
    wavfile.write(path := tmp_path / "iq.wav", 2_400_000, channels)
    assert open_recording(path).sample_rate_hz == 2.4e6
    assert read_samples(path).tolist() == SAMPLES.tolist()
    wavfile.write(path, 48_000, channels[:, 0].copy())
    with pytest.raises(PcwtError, match="has 1 channels"):
        open_recording(path)


@pytest.mark.parametrize(
    ("name", "full_scale"), [("cf32", 1), ("cs16", 32767), ("cs8", 127), ("cu8", 127.5)]
)
def test_raw_formats_round_trip_and_ignore_a_last_part_sample(tmp_path, name, full_scale):
    write_samples(path := tmp_path / f"raw.{name}")
    path.with_suffix(".bin").write_bytes(path.read_bytes() + b"x")
    for samples in (read_samples(path), read_samples(path.with_suffix(".bin"), name)):
        np.testing.assert_allclose(samples / full_scale, SAMPLES, atol=0.006)


def test_reads_may_end_inside_a_sample():
    class SlowStream(BytesIO):
        def read(self, size):
            return super().read(3)

    chunks = read_sample_chunks(SlowStream(SAMPLES.tobytes()), np.dtype("<f4"))
    assert np.concatenate(list(chunks)).tolist() == SAMPLES.tolist()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"core:datatype": "rf32_le"}, "holds rf32_le"),
        ({"core:num_channels": 2}, "several channels"),
        ({"core:dataset": "../a.bin"}, "without a directory"),
        ({"core:trailing_bytes": -1}, "non-negative"),
        ({"core:extensions": [{"name": "x", "optional": False}]}, "requires the SigMF extension x"),
        ({"core:datatype": None}, "not SigMF"),
    ],
)
def test_metadata_that_would_be_misread_is_rejected(path, fields, cause):
    write_metadata(path, fields)
    with pytest.raises(PcwtError, match=f"sigmf-meta: .*{cause}"):
        open_recording(path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.cf32", b"", "empty"),
        ("a.cf32", None, "no such file"),
        ("a.sigmf-data", b"text", "sigmf-meta: no such file"),
        ("a.bin", b"text", "pass `sample_format`"),
        ("a.wav", b"text", "not a valid WAV"),
        ("a.sigmf", b"text", "not a SigMF archive"),
    ],
)
def test_unreadable_captures_are_rejected(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(PcwtError, match=cause):
        open_recording(tmp_path / name)


def test_a_recording_is_replaced_only_while_its_samples_are_pcwts(path):
    write_samples(path, -SAMPLES)
    SAMPLES.tofile(path.with_suffix(".sigmf-data"))
    with pytest.raises(PcwtError, match="force=True"):
        write_samples(path, -SAMPLES)
    assert read_samples(path).tolist() == SAMPLES.tolist()


def test_a_recording_without_a_digest_is_recognized_by_its_length(path):
    metadata = json.loads(path.read_text())
    del metadata["global"]["pcwt:samples_sha256"]
    path.write_text(json.dumps(metadata))
    write_samples(path, SAMPLES[:2])
    assert len(read_samples(path)) == 2


def test_a_raw_file_is_replaced_only_with_force(tmp_path):
    write_samples(path := tmp_path / "play.cf32")
    with pytest.raises(PcwtError, match="force=True"):
        write_samples(path, -SAMPLES)
    write_samples(path, -SAMPLES, force=True)
    assert read_samples(path).tolist() == (-SAMPLES).tolist()
