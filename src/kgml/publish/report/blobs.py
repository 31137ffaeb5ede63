"""The page's data, compressed piece by piece so that the browser unpacks only what is shown."""

import base64
import json
import zlib

import numpy as np

# Of a float32's 23: three digits, which is what the page prints of an attribution.
ROUGH_BITS = 11


def of_text(text: str | bytes) -> str:
    return base64.b64encode(zlib.compress(text.encode() if isinstance(text, str) else text, 1)).decode()


def of_json(value: object) -> str:
    return of_text(json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False))


def of_numbers(values: np.ndarray, *, rough: bool = False) -> str:
    """As float32, with all the first bytes together, then the second, and so on, which compresses better."""
    bits = np.clip(values, -1e38, 1e38).astype("<f4").ravel().view("<u4")
    if rough:
        dropped = 23 - ROUGH_BITS
        bits = (bits + (1 << dropped - 1)) >> dropped << dropped
    return of_text(bits.astype("<u4").view("u1").reshape(-1, 4).T.tobytes())


class Blobs:
    """The page refers to each piece by its position. Equal ones, such as a static feature's periods, are one."""

    def __init__(self) -> None:
        self.pieces: dict[str, int] = {}
        self.size = 0

    def add(self, piece: str) -> int:
        if piece not in self.pieces:
            self.pieces[piece] = len(self.pieces)
            self.size += len(piece)
        return self.pieces[piece]
