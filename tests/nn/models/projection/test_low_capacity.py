"""The parts of the default receiver for low channel capacity."""

import math

import pytest
import torch
from torch.testing import assert_close

from pcwt.nn.models.projection.free_points import FreePointDecoder, TriplaneDisplacementField
from pcwt.nn.models.projection.mixture_prior import GaussianMixturePrior
from pcwt.nn.models.projection.model import ProjectionConfig
from pcwt.nn.ops.chamfer import chamfer
from pcwt.nn.ops.routing import route_rows


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("choices", ["0", "1", "0000", "1111", "0110100", "10" * 8])
def test_each_row_takes_its_branch_and_keeps_its_index(choices, training):
    mask = torch.tensor([digit == "1" for digit in choices])
    a, b = torch.randn(2, len(mask), 5, 3)
    result = route_rows(mask, torch.add, torch.mul, a, b, training=training)
    assert_close(result, torch.where(mask.view(-1, 1, 1), a + b, a * b))


def test_in_training_a_branch_with_no_rows_gets_a_zero_gradient():
    used, idle = torch.nn.Linear(2, 1), torch.nn.Linear(2, 1)
    route_rows(torch.ones(8).bool(), used, idle, torch.randn(8, 2), training=True).sum().backward()
    assert (used.bias.grad.item(), idle.bias.grad.item()) == (8, 0)


def test_the_mixture_prior_fits_and_separates_the_codewords():
    torch.manual_seed(0)
    prior, sent = (
        GaussianMixturePrior(8, 4, 8, 1),
        torch.tensor([[1.0, 1, 0, 0], [0, 0, -1, 1]]),
    )
    optimizer = torch.optim.Adam(prior.parameters(), 0.02)
    snr, knots = torch.full((64, 2), 10.0), torch.ones(64, 1)
    for _ in range(100):
        received = sent.repeat(32, 1) + 0.05**0.5 * torch.randn(64, 4)
        optimizer.zero_grad()
        prior.compute_log_likelihood(received, snr, knots).mean().neg().backward()
        optimizer.step()
    prior.features.data = torch.eye(8)
    posterior = prior(sent, snr[:2], knots[:2])
    nearest = posterior / posterior.sum(dim=1, keepdim=True) @ (4 * prior.codewords)
    assert_close(nearest, sent, atol=0.2, rtol=0)


def test_the_likelihood_of_one_component_is_gaussian():
    prior, values = GaussianMixturePrior(1, 4, 1, 1), torch.randn(3, 4)
    snr = torch.tensor([[1.0, 1], [10, 0.5], [2, 0]])
    deviation = ((1 / snr + 0.1) / 2).sqrt().repeat_interleave(2, dim=1)
    log_densities = torch.distributions.Normal(4 * prior.codewords, deviation).log_prob(values)
    expected = (log_densities + math.log(math.pi) / 2).nan_to_num(neginf=0).sum(dim=1)
    assert_close(prior.compute_log_likelihood(values, snr, torch.ones(3, 1)), expected)


def test_the_mixture_prior_ignores_erased_symbols():
    prior, snr = GaussianMixturePrior(8, 4, 3, 1), torch.tensor([[2.0, 0]] * 3)
    prior.features.data.normal_()
    values = torch.tensor([[1.0, 0, 0, 0], [1, 0, 5, 5], [0, 1, 0, 0]])
    first, erased_differs, kept_differs = prior(values, snr, torch.ones(3, 1))
    assert_close(first, erased_differs)
    assert not torch.allclose(first, kept_differs, atol=0.01)


def test_extra_free_points_are_distinct_and_near_the_others():
    decoder, feature = FreePointDecoder(4, 2), torch.randn(1, 4)
    default, dense = decoder(feature, 2048), decoder(feature, 20_000)
    assert dense[0].unique(dim=0).shape == (20_000, 3)
    assert 0 < chamfer(default, dense) < 1e-3


def test_a_displacement_field_learns_to_move_points_onto_the_plane_of_its_feature():
    torch.manual_seed(0)
    field, features, heights = (
        TriplaneDisplacementField(2, 4),
        10 * torch.eye(2),
        torch.tensor([[-0.3], [0.4]]),
    )
    optimizer = torch.optim.Adam(field.parameters(), 0.01)
    for _ in range(100):
        optimizer.zero_grad()
        errors = field(features, torch.rand(2, 500, 3) - 0.5)[..., 2] - heights
        errors.square().mean().backward()
        optimizer.step()
    assert errors.abs().mean() < 0.02


def test_low_capacity_uses_the_free_points_in_decoding_and_in_the_loss(chair):
    receiver = (
        ProjectionConfig(8, 32, width=32, prototypes=8, scatter_modes=2).build_networks()[1].eval()
    )
    values, variance = torch.randn(2, 16), torch.tensor([[1.0] * 8, [0.1] * 8])
    targets = torch.from_numpy(chair).repeat(2, 1, 1)
    points = receiver(values, variance, 16)
    template = receiver.free_point_decoder.template_points.view(-1, 3)
    assert [torch.equal(cloud, template) for cloud in points] == [True, False]
    assert_close(receiver.losses(values, variance, 16, targets)[0], chamfer(points, targets))
