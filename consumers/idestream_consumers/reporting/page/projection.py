"""A view of the features in two dimensions that holds still while the stream moves."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from idestream_core.arrays import Floats

REACH = 3.0  # standard deviations beyond which distances are squeezed, so that far states stay in view
MARGIN = 0.08  # of the frame, on each side
TRIM = 0.002  # the share of records on each side that may fall outside the frame
FITTED_CENTRES = 24  # the first ones; the hundreds of a map would outweigh the records
NAMED = 2  # features by which each axis is described


class Projection:
    """Principal components of a sample. Two features, or one, are shown as they are.

    A successor is turned to lie as near to the `former` one as it can, so the picture never flips.
    """

    def __init__(self, records: Floats, centres: Floats, former: Projection | None = None) -> None:
        points = np.concatenate([records, centres[:FITTED_CENTRES]])
        known = np.ma.masked_invalid(points)
        with np.errstate(all="ignore"):
            self._origin = np.nan_to_num(known.mean(axis=0).filled(0), posinf=0, neginf=0)
            spread = np.nan_to_num(known.std(axis=0).filled(0), posinf=0)
        # A constant feature differs by rounding alone.
        self._unit = np.where(spread > 16 * np.spacing(abs(self._origin)), spread, np.inf)
        self.plain = points.shape[1] <= 2
        self._axes = np.eye(points.shape[1], 2)
        if not self.plain:
            directions = np.linalg.svd(self._scaled(points), full_matrices=False).Vh[:2].T
            self._axes[:, : directions.shape[1]] = directions
            if former is not None:
                left, _, right = np.linalg.svd(self._axes.T @ former._axes)
                self._axes = self._axes @ left @ right
        low, high = np.quantile(self._flat(points), [TRIM, 1 - TRIM], axis=0)
        low = np.vstack([low, self._flat(centres)]).min(axis=0)
        high = np.vstack([high, self._flat(centres)]).max(axis=0)
        margin = np.where(high > low, high - low, np.maximum(abs(low), 1)) * MARGIN
        self.low, self.high = low - margin, high + margin

    def frames(self, points: Floats) -> bool:
        flat = self._flat(points)
        return bool(((flat >= self.low) & (flat <= self.high)).all())

    def place(self, points: Floats) -> Floats:
        """Coordinates in the frame. What lies beyond it is drawn on its edge."""
        return np.clip(self._flat(points), self.low, self.high)

    def titles(self, features: tuple[str, ...]) -> list[list[str]]:
        """For each axis, the features that weigh most in it."""
        weights = abs(self._axes.T)
        return [[features[at] for at in np.argsort(-axis)[:NAMED] if axis[at] > 0] for axis in weights]

    def _flat(self, points: Floats) -> Floats:
        filled = np.where(np.isfinite(points), points, self._origin)
        return (filled if self.plain else self._scaled(filled)) @ self._axes

    def _scaled(self, points: Floats) -> Floats:
        with np.errstate(all="ignore"):
            standard = np.nan_to_num((points - self._origin) / self._unit)
        squeezed: Floats = REACH * np.arcsinh(standard / REACH)
        return squeezed
