"""Train the classifier of `pcwt bench --accuracy` on the clean clouds of a training split.

    python benchmarks/train_classifier.py modelnet40/ classifier.safetensors

Every 20th training shape is held out for validation. The test split is not read.
"""

import argparse
import time
from pathlib import Path

import torch

from pcwt.datasets import find_shapes, load_entry
from pcwt.nn.models.classifier.model import (
    SYMMETRY_COUNT,
    ShapeClassifier,
    apply_symmetry,
    compute_distance_field,
)

BATCH_SIZE, VALIDATION_STRIDE, LEARNING_RATE = 64, 20, 4e-3


def augment_fields(fields):
    """Apply a different symmetry about z to each eighth of a batch."""
    chunks = fields.float().chunk(SYMMETRY_COUNT)
    return torch.cat([apply_symmetry(chunk, index) for index, chunk in enumerate(chunks)])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("input_directory", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--epochs", type=int, default=16)
    options = parser.parse_args()
    if options.output.exists():
        parser.error(f"{options.output} exists")

    torch.manual_seed(0)
    entries = find_shapes(options.input_directory, "train")
    class_names = sorted({entry.label for entry in entries})
    labels = torch.tensor([class_names.index(entry.label) for entry in entries])
    fields = torch.stack([compute_distance_field(load_entry(e).points).half() for e in entries])
    is_validation = torch.arange(len(entries)) % VALIDATION_STRIDE == 0
    (training_indices,) = torch.where(~is_validation)

    classifier = ShapeClassifier(class_names).to(memory_format=torch.channels_last_3d)
    batch_count = max(len(training_indices) // BATCH_SIZE, 1)
    optimizer = torch.optim.AdamW(classifier.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, options.epochs * batch_count, pct_start=0.15
    )
    for epoch in range(options.epochs):
        classifier.train()
        shuffled = training_indices[torch.randperm(len(training_indices))]
        for batch in shuffled.tensor_split(batch_count):
            logits = classifier(augment_fields(fields[batch]))
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits, labels[batch], label_smoothing=0.1).backward()
            optimizer.step()
            schedule.step()
        classifier.eval()
        batches = fields[is_validation].float().split(16)
        predicted = torch.cat([classifier.classify_fields(batch) for batch in batches])
        accuracy = (predicted == labels[is_validation]).float().mean().item()
        print(f"epoch {epoch + 1}: validation accuracy {accuracy:.1%}", flush=True)
    run = {"epochs": options.epochs, "core_minutes": round(time.process_time() / 60, 1)}
    classifier.save(options.output, run | {"validation_accuracy": round(accuracy, 4)})


if __name__ == "__main__":
    main()
