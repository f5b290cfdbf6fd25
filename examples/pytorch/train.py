"""Train a convolutional network on scikit-learn's handwritten digits.

An ordinary PyTorch script with nothing of sortie's in it.
`python train.py --evaluate model.pt` scores a saved model on the held-out digits.

The digits are from E. Alpaydin and C. Kaynak, "Optical Recognition of Handwritten
Digits", UCI Machine Learning Repository.
"""

import argparse

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def load() -> tuple[TensorDataset, TensorDataset]:
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.float32).unsqueeze(1)
    labels = torch.tensor(digits.target)
    train, held_out = train_test_split(range(len(labels)), stratify=digits.target, random_state=0)
    return TensorDataset(images[train], labels[train]), TensorDataset(images[held_out], labels[held_out])


def build() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(16 * 4 * 4, 10),
    )


@torch.no_grad()
def accuracy(model: nn.Module, data: TensorDataset, device: str) -> float:
    images, labels = (tensor.to(device) for tensor in data.tensors)
    return float((model(images).argmax(1) == labels).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--lr", type=float, default=3e-3)
    parser.add_argument("--evaluate", metavar="MODEL")
    args = parser.parse_args()

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    train, held_out = load()
    model = build().to(device)
    if args.evaluate:
        model.load_state_dict(torch.load(args.evaluate, map_location=device))
    else:
        optimizer = torch.optim.Adam(model.parameters(), lr=args.lr)
        for epoch in range(1, args.epochs + 1):
            for images, labels in DataLoader(train, batch_size=64, shuffle=True):
                loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            if epoch % 5 == 0:
                print(f"epoch {epoch:2}  loss {loss.item():.4f}")
        torch.save(model.state_dict(), "model.pt")
    print(f"held-out accuracy {accuracy(model, held_out, device):.3f}")


if __name__ == "__main__":
    main()
