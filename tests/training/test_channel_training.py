from dataclasses import replace

import numpy as np
import pytest
import torch

from pcwt.channels.rapp import RappChannel
from pcwt.errors import PcwtError
from pcwt.training.cloud_data import CloudData
from pcwt.training.jobs import create_jobs
from pcwt.training.trainer import Trainer


@pytest.fixture
def create_trainer(chair):
    clouds = torch.from_numpy(chair) * (0.7 + 0.3 * torch.rand(10, 1, 3))

    def create(channel, init="paper-small", n=16):
        ((system, recipe),) = create_jobs(init=init, n=n, channel=channel)
        config = replace(recipe.training, batch=4)
        return Trainer(system, config, CloudData(clouds, config))

    return create


def test_validation_uses_the_channel_with_the_same_noise_at_every_call(create_trainer):
    clear, erased = create_trainer("awgn"), create_trainer("awgn:erasure=0.9")
    clouds = clear.data.clouds
    assert erased.validate(clouds, 16, 5) == erased.validate(clouds, 16, 5)
    assert erased.validate(clouds, 16, 5) > 1.5 * clear.validate(clouds, 16, 5)
    assert clear.validate(clouds, 16, -10) > 1.5 * clear.validate(clouds, 16, 5)


def test_a_step_passes_each_clouds_snr_and_gradient_through_the_channel(
    create_trainer, monkeypatch
):
    propagate, noise_variances = RappChannel.propagate, []

    def record_call(self, symbols, noise_variance, rng):
        noise_variances.append(noise_variance)
        return propagate(self, symbols, noise_variance, rng)

    monkeypatch.setattr(RappChannel, "propagate", record_call)
    trainer = create_trainer("rapp", "default", 32)  # Its codewords are padded to n_max.
    distance = trainer.step(3, 0.5)
    assert len(np.unique(noise_variances[0])) == 4
    np.testing.assert_array_equal(noise_variances[0], trainer.batches[3].variance[:, :1])
    gradient = trainer.system.transmitter.log_gain.grad
    assert gradient.isfinite().all() and gradient.any()
    assert create_trainer("rapp", "default", 32).step(3, 0.5) == distance


def test_an_unknown_channel_is_rejected_before_training():
    with pytest.raises(PcwtError, match="no channel is named 'absent'"):
        create_jobs("paper-small", channel="absent")
