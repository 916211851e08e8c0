import pytest
import torch

import pcwt
from pcwt.nn.models.base import System
from pcwt.nn.models.sept.model import SeptConfig
from pcwt.nn.models.sept.upsamplers import Upsampler
from pcwt.training.recipe import load_recipes


def count_parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


@pytest.mark.parametrize(("n", "published_millions"), [(16, 1.80), (200, 8.17)])
def test_the_size_is_the_published_one_with_the_unused_feature_head(n, published_millions):
    assert 2 * count_parameters(Upsampler(256)) == 465_688
    total = count_parameters(System(SeptConfig(n, n))) + count_parameters(
        Upsampler(256).feature_head
    )
    assert total / 1e6 == pytest.approx(published_millions, abs=0.01)


def test_an_upsampler_uses_the_coordinates_and_keeps_the_width():
    points, features = torch.randn(1, 5, 3), torch.ones(1, 5, 8)
    new_points, new_features = Upsampler(8)(points, features)
    offsets = new_points.view(5, 4, 3) - points.view(5, 1, 3)
    assert new_features.shape == (1, 20, 8)
    assert offsets.abs().max() <= 0.1
    assert not torch.allclose(offsets[0], offsets[1], atol=1e-4)


def test_the_recipe_has_the_authors_optimizer():
    (recipe,) = load_recipes("sept")
    config = recipe.training
    assert (recipe.model.revision, config.optimiser, config.weight_decay) == (2, "adam", 1e-4)
    rates = [config.get_learning_rate(epoch / 200) for epoch in (0, 19, 21, 199)]
    assert rates == pytest.approx([1e-3, 1e-3, 5e-4, 1e-3 / 2**9])


def test_each_file_keeps_its_revision(tmp_path):
    systems = {1: pcwt.load_system("sept-small"), 2: System(SeptConfig(16, 16, decoder_width=8))}
    for revision, system in systems.items():
        pcwt.save_system(path := tmp_path / f"{revision}.safetensors", system)
        assert pcwt.load_system(path).architecture.revision == revision
