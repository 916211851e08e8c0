"""Each block of the paper against its equation, implemented directly."""

import pytest
import torch
from torch.testing import assert_close

from pcwt.nn.layers.feature_pool import FeaturePool
from pcwt.nn.models.paper.center_predictor import CenterPredictor
from pcwt.nn.models.paper.channel_encoder import ChannelEncoder
from pcwt.nn.models.paper.denoiser import Denoiser
from pcwt.nn.models.paper.folding import Folding, build_square_grid
from pcwt.nn.models.paper.model import PaperConfig, PaperReceiver
from pcwt.nn.models.paper.point_bert import MiniPointNet, PointBert, PointBertConfig, group_patches
from pcwt.nn.ops.chamfer import chamfer
from pcwt.nn.ops.channel import add_noise, normalize_power
from pcwt.nn.ops.points import find_nearest_neighbors, find_neighbors_brute_force


def apply_two_layers(mlp, x):
    first, _, second = mlp
    return (x @ first.weight.T + first.bias).clamp(min=0) @ second.weight.T + second.bias


def test_eq_2_gives_each_cloud_unit_power_in_the_same_direction():
    latent = torch.randn(3, 16) * torch.tensor([[1e-3], [1], [1e3]])
    assert_close(normalize_power(latent), latent / latent.norm(dim=1, keepdim=True) * 8**0.5)


def test_a_shorter_codeword_has_unit_power_over_its_own_symbols():
    sent = normalize_power(torch.randn(2, 16), torch.tensor([6, 16]))
    assert_close(sent.square().sum(dim=1), torch.tensor([3.0, 8.0]))
    assert not sent[0, 6:].any()


def test_eq_3_adds_the_complex_variance_requested_and_zeroes_erased_symbols():
    variance = torch.tensor([0.1, 2.0, torch.inf]).expand(50_000, 3)
    received = add_noise(torch.ones(50_000, 6), variance)
    expected = torch.tensor([0.05, 0.05, 1, 1, 0, 0])
    assert_close(received.var(dim=0), expected, rtol=0.03, atol=0)
    assert not received[:, 4:].any()


def test_eq_8_and_its_gradient():
    first, second = torch.randn(2, 90, 3, requires_grad=True), torch.randn(2, 70, 3)
    squared = (first[:, :, None] - second[:, None]).square().sum(dim=3)
    expected = squared.amin(dim=2).mean(dim=1) + squared.amin(dim=1).mean(dim=1)
    actual = chamfer(first, second)
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(loss.sum(), first) for loss in (actual, expected)))


def test_the_brute_force_search_finds_the_same_neighbors():
    queries, targets = torch.randn(40, 20, 3), torch.randn(40, 100, 3)
    assert torch.equal(
        find_nearest_neighbors(queries, targets, 4), find_neighbors_brute_force(queries, targets, 4)
    )


def test_eq_9_joins_the_class_token_with_the_maximum_of_the_others():
    encoder, tokens = ChannelEncoder(8, 32, 6).eval(), torch.randn(2, 5, 8)
    joined = torch.cat([tokens[:, 0], tokens[:, 1:].amax(dim=1)], dim=1)
    assert_close(encoder(tokens), apply_two_layers(encoder.mlp, joined), rtol=0, atol=1e-4)


@pytest.mark.parametrize("repeats", [0, 1, 3])
def test_eq_10_subtracts_the_estimated_noise_repeatedly(repeats):
    denoiser, received = Denoiser(6, 16, repeats), torch.randn(2, 6)
    expected = received
    for _ in range(repeats):
        expected = expected - apply_two_layers(denoiser.noise_estimator, expected)
    assert_close(denoiser(received), expected)


def test_eq_11_sums_the_pool_by_softmax_weights():
    receiver, received = (
        PaperReceiver(PaperConfig(6, 6, hidden=8, pool_width=10)),
        torch.randn(1, 6),
    )
    features = []
    receiver.pool.register_forward_hook(lambda _, __, feature: features.append(feature[0]))
    receiver(received, torch.zeros(1, 3), 6)
    exponentials = receiver.denoiser(received)[0].exp()
    pairs = zip(exponentials / exponentials.sum(), receiver.pool.vectors, strict=True)
    assert_close(features[0], sum(weight * vector for weight, vector in pairs))


def test_eq_12_predicts_centers_with_two_layers():
    centers, feature = CenterPredictor(10, 16, 128), torch.randn(2, 10)
    assert_close(centers(feature), apply_two_layers(centers.mlp, feature).view(2, 128, 3))


def test_eq_13_folds_the_concatenation_of_center_feature_and_grid():
    folding, grid = Folding(10, 16), build_square_grid(4)
    centers, feature = torch.randn(1, 5, 3), torch.randn(1, 10)
    parts = folding.from_center, folding.from_feature, folding.from_grid
    weight = torch.cat([part.weight for part in parts], dim=1)

    def fold(center, grid_point):
        hidden = weight @ torch.cat([center, feature[0], grid_point]) + folding.from_feature.bias
        return center + apply_two_layers(folding.output_mlp, hidden.relu())

    expected = torch.stack(
        [fold(center, grid_point) for center in centers[0] for grid_point in grid]
    )
    assert len(grid.unique(dim=0)) == 16
    assert_close(folding(centers, feature, grid).view(-1, 3), expected)


def test_eq_14_is_the_frobenius_distance_from_orthonormal():
    pool = FeaturePool(2, 3)
    pool.vectors.data = torch.tensor([[1.0, 0, 0], [1, 1, 0]])
    assert pool.compute_orthogonality_error().item() == pytest.approx(3**0.5)


def test_an_orthogonalized_pool_recovers_the_weights_it_combined():
    pool, weights = FeaturePool(20, 100), torch.randn(3, 20)
    for _ in range(8):
        pool.orthogonalize()
    assert_close(pool.project(pool(weights), 20), weights)


def test_a_pool_narrower_than_n_is_rejected():
    with pytest.raises(ValueError, match="cannot be orthogonal"):
        FeaturePool(8, 6)


def test_patches_are_the_nearest_points_relative_to_their_center():
    points = torch.randn(2, 200, 3)
    centers, patches = group_patches(points, 6, 9)
    nearest = (points[:, None] - centers[:, :, None]).norm(dim=3).sort().values[..., :9]
    assert_close(patches.norm(dim=3), nearest)
    assert_close(centers[:, 0], points[:, 0])


def test_a_token_does_not_depend_on_the_order_of_its_points():
    embed, patches = MiniPointNet(16).eval(), torch.randn(2, 3, 9, 3)
    assert_close(embed(patches), embed(patches.flip(2)))


def test_point_bert_has_the_published_size():
    encoder = PointBert(PointBertConfig())
    assert sum(parameter.numel() for parameter in encoder.parameters()) == 21_858_816
    assert len(encoder.state_dict()) == 160
