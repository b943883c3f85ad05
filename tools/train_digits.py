"""Train the demo's network, and write examples/digits/. Needs torch, onnx and scikit-learn.

The data is "Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak, 1998; UCI Machine Learning
Repository, CC BY 4.0): the 1,797 images of 8x8 pixels that scikit-learn ships.
"""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_digits
from torch import nn

FOLDER = Path(__file__).parent.parent / "examples" / "digits"
NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
HELD_OUT = 297


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2))


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images = torch.tensor(1 - digits.images[:, None] / 16, dtype=torch.float32)  # dark ink on white, from 0 to 1
    labels = torch.tensor(digits.target)

    network = nn.Sequential(block(1, 16), block(16, 32), nn.Flatten(), nn.Dropout(0.2), nn.Linear(128, 10))
    optimizer = torch.optim.AdamW(network.parameters(), 2e-3)
    for _ in range(30):
        for batch in torch.randperm(len(images) - HELD_OUT).split(50):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()

    network = nn.Sequential(network, nn.Softmax(1)).eval()
    images, labels = images[-HELD_OUT:], labels[-HELD_OUT:]
    print(f"{(network(images).argmax(1) == labels).float().mean():.1%} of {HELD_OUT} held-out digits are right")
    torch.onnx.export(
        network, (images[:1],), FOLDER / "model.onnx", input_names=["x"], output_names=["scores"], dynamo=False
    )
    seven = images[labels == 7][0, 0].numpy()
    Image.fromarray(np.rint(255 * seven).astype(np.uint8)).save(FOLDER / "seven.png")
    (FOLDER / "labels.txt").write_text("\n".join(NAMES) + "\n")


if __name__ == "__main__":
    main()
