import numpy as np
import pytest
import torch

from pcwt.nn.models.projection.model import ProjectionConfig
from pcwt.process_group import ProcessGroup
from pcwt.training.augmentation import Augmentation
from pcwt.training.batches import BatchSource
from pcwt.training.channel_distribution import ChannelDistribution
from pcwt.training.cloud_data import CloudData, split_validation
from pcwt.training.random_stream import RandomStream
from pcwt.training.recipe import TrainingConfig
from pcwt.training.synthetic_shapes import generate_shapes


@pytest.fixture
def stream():
    return RandomStream(torch.device("cpu"), 0)


@pytest.mark.parametrize("count", [2, 20, 9843])
def test_validation_shapes_are_never_trained_on(count):
    training, validation = split_validation(count)
    assert len(training) >= len(validation) > 0
    assert sorted([*training, *validation]) == list(range(count))


def test_the_snr_is_uniform_in_db(stream):
    snr_db = -10 * ChannelDistribution().sample_noise_variance(20_000, 1, stream).log10()
    assert snr_db.quantile(torch.tensor([0, 0.3, 1])).tolist() == pytest.approx([0, 3, 10], abs=0.1)


def test_fades_have_unit_power_and_erasures_their_probability(stream):
    gain = 1 / ChannelDistribution((0, 0), fading=1).sample_noise_variance(100, 500, stream)
    assert (gain.mean().item(), gain.var().item()) == pytest.approx((1, 1), abs=0.05)
    is_erased = ChannelDistribution(erasures=0.5).sample_noise_variance(4000, 50, stream).isinf()
    assert is_erased.float().mean().item() == pytest.approx(0.1, abs=0.01)


def test_n_covers_the_range_and_favors_the_preferred_values(stream):
    n = ChannelDistribution(usual_n=(16, 500), at_usual_n=0.5).sample_n(
        ProjectionConfig(8, 96), 20_000, stream
    )
    assert n.unique().tolist() == list(range(8, 97, 2))
    assert (n == 16).float().mean().item() == pytest.approx(0.525, abs=0.02)


@pytest.mark.parametrize("change", sorted(Augmentation.__annotations__.keys() - {"spliced"}))
def test_each_augmentation_changes_shapes_and_normalizes_them(change, chair, stream):
    clouds = torch.from_numpy(chair).repeat(8, 1, 1)
    generated = torch.from_numpy(generate_shapes(3, np.random.default_rng(0)))
    changed = Augmentation(**{change: 0.9}).apply(clouds, generated, torch.full((8,), 1024), stream)
    assert (changed - clouds).abs().max() > 0.05
    assert changed.mean(dim=1).abs().max() < 1e-5
    assert changed.norm(dim=2).amax(dim=1).tolist() == pytest.approx([1] * 8)


def test_two_processes_cover_each_epoch_exactly_once():
    clouds, config = torch.arange(50.0).view(-1, 1, 1).repeat(1, 4, 3), TrainingConfig(batch=16)
    data = CloudData(clouds, config)
    sources = [
        BatchSource(data, ProjectionConfig(8, 16), config, ProcessGroup(data.device, rank, 2))
        for rank in range(2)
    ]
    steps = [torch.stack([source[step].clouds for source in sources], 1) for step in range(5)]
    epochs = torch.cat(steps)[..., 0, 0].view(2, 40)
    assert not torch.equal(*epochs)
    assert epochs.sort().values.tolist() == [sorted(data.clouds[:, 0, 0].tolist())] * 2
