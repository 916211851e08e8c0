import pytest
import torch

from pcwt.training.augmentation import Augmentation
from pcwt.training.cloud_data import CloudData
from pcwt.training.cutmix import apply_cutmix, find_similar_shapes
from pcwt.training.random_stream import RandomStream
from pcwt.training.recipe import TrainingConfig


@pytest.fixture
def rods():
    """1,200 rods that lie along x, y and z in turn."""
    return (2 * torch.rand(1200, 32, 1) - 1) * torch.eye(3).repeat(400, 1).unsqueeze(1)


def sample_sorted_clouds(clouds, **augment):
    config = TrainingConfig(augment=Augmentation(mirror=1, **augment))
    data = CloudData(clouds, config)
    indices, stream = torch.arange(data.epoch_size), RandomStream(data.device, 0)
    return data.sample_clouds(indices, torch.full_like(indices, 16), stream).sort(dim=1).values


def test_similar_shapes_are_of_the_same_kind(rods):
    similar = find_similar_shapes(rods)
    assert similar.shape == (1200, 3)
    assert (similar % 3 == torch.arange(1200).unsqueeze(1) % 3).all()


def test_a_small_set_gets_no_cutmix(rods):
    assert torch.equal(sample_sorted_clouds(rods[:30], spliced=1), sample_sorted_clouds(rods[:30]))


def test_cutmix_joins_one_side_of_each_shape():
    first, second = 2 * torch.rand(2, 40, 1000, 3) - 1
    axes = set()
    joined = apply_cutmix(first, second, RandomStream(first.device, 0))
    for cloud, one, other in zip(joined, first, second, strict=True):
        in_first, in_second = (
            (cloud.unsqueeze(1) == c).all(dim=2).any(dim=1) for c in (one, other)
        )
        assert (in_first ^ in_second).all()
        assert 0.3 <= in_first.float().mean() <= 0.801
        cloud[:, 0].abs_()
        a, b = cloud[in_first], cloud[in_second]
        overlap = a.amax(dim=0).minimum(b.amax(dim=0)) - a.amin(dim=0).maximum(b.amin(dim=0))
        assert overlap.min() < 0.15
        axes.add(overlap.argmin().item())
    assert axes == {0, 1, 2}


def test_cutmix_combines_the_configured_fraction_of_clouds_with_similar_ones(rods):
    plain, spliced = sample_sorted_clouds(rods), sample_sorted_clouds(rods, spliced=0.4)
    assert torch.equal(spliced.any(dim=1), plain.any(dim=1))
    changed = (spliced - plain).abs().amax(dim=(1, 2)) > 1e-4
    assert changed.float().mean().item() == pytest.approx(0.4, abs=0.04)
