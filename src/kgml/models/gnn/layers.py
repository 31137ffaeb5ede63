"""Layers that compute what PyTorch Geometric's do. Each draws its weights from the generator it is given."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from kgml.models.gnn.links import Messages

Elementwise = Callable[[Tensor], Tensor]


def glorot(inputs: int, outputs: int, random: np.random.Generator) -> nn.Parameter:
    bound = np.sqrt(6 / (inputs + outputs))
    return nn.Parameter(torch.tensor(random.uniform(-bound, bound, (inputs, outputs)), dtype=torch.float32))


def _narrows(x: Tensor, weight: Tensor) -> bool:
    """Whether to multiply before passing messages. Those of a fixed input are passed only once."""
    return x.requires_grad and 4 * weight.shape[1] <= weight.shape[0]


def _convolved(x: Tensor, weight: Tensor, messages: Messages, attention: Tensor | None = None) -> Tensor:
    """A X W."""
    if _narrows(x, weight):
        return messages.total(x @ weight, attention)
    return messages.total(x, attention) @ weight


def _first(x: Tensor, rows: int) -> Tensor:
    return x if len(x) == rows else x[:rows]


class Dense(nn.Module):
    """X W + b. A layer takes from `rounds` as many rounds of messages as it needs: here none."""

    def __init__(self, inputs: int, outputs: int, random: np.random.Generator) -> None:
        super().__init__()
        self.weight = glorot(inputs, outputs, random)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, rounds: Iterator[Messages] | None = None) -> Tensor:
        return torch.addmm(self.bias, x, self.weight)


class Convolution(nn.Module):
    """A X W + b (Kipf and Welling), where A has self-loops and is normalised already."""

    def __init__(self, inputs: int, outputs: int, random: np.random.Generator) -> None:
        super().__init__()
        self.dense = Dense(inputs, outputs, random)

    def forward(self, x: Tensor, rounds: Iterator[Messages]) -> Tensor:
        return _convolved(x, self.dense.weight, next(rounds)).add_(self.dense.bias)


class Sage(nn.Module):
    """X W + A X V + b (Hamilton, Ying and Leskovec), where A takes the neighbours' mean."""

    def __init__(self, inputs: int, outputs: int, random: np.random.Generator) -> None:
        super().__init__()
        self.own = Dense(inputs, outputs, random)
        self.neighbours = glorot(inputs, outputs, random)

    def forward(self, x: Tensor, rounds: Iterator[Messages]) -> Tensor:
        messages = next(rounds)
        if _narrows(x, self.neighbours):
            # Laid out by columns, so few weights get their gradient several times as fast.
            own, sent = (x @ torch.cat([self.own.weight.T, self.neighbours.T]).T).chunk(2, 1)
            return own[: len(messages)] + messages.total(sent) + self.own.bias
        return self.own(_first(x, len(messages))).addmm_(messages.total(x), self.neighbours)


class Chebyshev(nn.Module):
    """The sum of T_k(L) X W_k over `terms` polynomials (Defferrard et al.), where L is scaled already."""

    def __init__(self, inputs: int, outputs: int, random: np.random.Generator, terms: int) -> None:
        super().__init__()
        self.own = Dense(inputs, outputs, random)
        self.further = nn.ParameterList(glorot(inputs, outputs, random) for _ in range(terms - 1))

    def forward(self, x: Tensor, rounds: Iterator[Messages]) -> Tensor:
        terms = [x]
        for _ in self.further:
            spread = next(rounds).total(terms[-1])
            terms.append(spread if len(terms) == 1 else 2 * spread - _first(terms[-2], len(spread)))
        out = self.own(_first(x, len(terms[-1])))
        for term, weight in zip(terms[1:], self.further, strict=True):
            out.addmm_(_first(term, len(out)), weight)
        return out


class Attention(nn.Module):
    """Graph attention (Veličković et al.) over edges with self-loops. The heads' outputs lie side by side."""

    def __init__(self, inputs: int, outputs: int, random: np.random.Generator, heads: int) -> None:
        super().__init__()
        self.dense = Dense(inputs, heads * outputs, random)
        self.as_source = glorot(heads, outputs, random)
        self.as_focal = glorot(heads, outputs, random)

    def forward(self, x: Tensor, rounds: Iterator[Messages]) -> Tensor:
        # The scores are linear in x, so no edge ever holds a row of hidden units.
        messages = next(rounds)
        weights = self.dense.weight.unflatten(1, self.as_source.shape)
        sources = (weights * self.as_source).sum(2).T @ x.T
        focals = (weights * self.as_focal).sum(2).T @ _first(x, len(messages)).T
        heads = []
        for source, focal, weight in zip(sources, focals, weights.unbind(1), strict=True):
            score = source.index_select(0, messages.source) + focal.index_select(0, messages.focal)
            attention = messages.softmax(nn.functional.leaky_relu(score, 0.2))
            heads.append(_convolved(x, weight, messages, attention))
        return torch.cat(heads, 1).add_(self.dense.bias)


class GatedTemporal(nn.Module):
    """P x sigmoid(Q), where P and Q are convolutions over `kernel` periods (Yu, Yin and Zhu)."""

    def __init__(self, inputs: int, outputs: int, random: np.random.Generator, kernel: int) -> None:
        super().__init__()
        self.dense = Dense(kernel * inputs, 2 * outputs, random)

    def forward(self, x: Tensor, rounds: Iterator[Messages]) -> Tensor:
        return nn.functional.glu(self.dense(next(rounds).stacked(x)))


class Stack(nn.Module):
    """Layers, with an activation and dropout between each two."""

    def __init__(self, layers: Sequence[nn.Module], activation: Elementwise) -> None:
        super().__init__()
        self.layers, self.activation = nn.ModuleList(layers), activation

    def forward(self, x: Tensor, steps: Sequence[Messages], drop: Elementwise) -> Tensor:
        rounds = iter(steps)
        for depth, layer in enumerate(self.layers):
            x = layer(drop(self.activation(x)) if depth else x, rounds)
        return x
