import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest

from kgml.base import storage
from kgml.base.errors import DataError
from kgml.kg.graph import GeoGraph
from kgml.models.planted import planted


@dataclass(frozen=True)
class Leaf:
    weights: np.ndarray


@dataclass(frozen=True)
class Twig:
    name: str


@dataclass(frozen=True)
class Tree:
    parts: tuple[Leaf | Twig, ...]
    labels: pd.Series
    blob: bytes
    by_name: Mapping[str, tuple[int, ...]] = field(default_factory=dict)


def test_nested_values_come_back_with_their_types(tmp_path):
    labels = pd.Series([1.5, np.nan], ["01001", "NA"])
    storage.save(Tree((Twig("부산"), Leaf(np.eye(2))), labels, b"\0", {"a": (1, 2)}), tmp_path / "tree.zip")
    tree = storage.load(Tree, tmp_path / "tree.zip")
    assert (tree.parts[0], tree.blob, tree.by_name) == (Twig("부산"), b"\0", {"a": (1, 2)})
    np.testing.assert_array_equal(tree.parts[1].weights, np.eye(2))
    pd.testing.assert_series_equal(tree.labels, labels)


def test_a_graph_comes_back_equal(tmp_path):
    graph, _ = planted("records", sites=20)
    storage.save(graph, tmp_path / "graph.zip")
    loaded = storage.load(GeoGraph, tmp_path / "graph.zip")
    for name in ("nodes", "features", "sites", "edges"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(graph, name))
    assert (loaded.rule, loaded.levels) == (graph.rule, graph.levels)


def test_a_flipped_bit_is_noticed(tmp_path):
    path = tmp_path / "leaf.zip"
    storage.save(Leaf(np.random.default_rng(0).random(1000)), path)
    content = bytearray(path.read_bytes())
    content[2000] ^= 1
    path.write_bytes(content)
    with pytest.raises(DataError, match="damaged"):
        storage.load(Leaf, path)


def test_a_pickled_array_is_refused(tmp_path):
    path = tmp_path / "leaf.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("value.json", '{"weights": {"@file": "0.npy"}}')
        with archive.open("0.npy", "w") as member:
            np.save(member, np.array([{}], dtype=object))
    with pytest.raises(DataError, match="allow_pickle"):
        storage.load(Leaf, path)
