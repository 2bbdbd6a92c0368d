"""The pixels of a mesh or a grid. They are found once, and then any field is a quick image."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from scipy import sparse
from scipy.spatial import KDTree

from oplearn.data.axis import Numbers
from oplearn.data.cells import Cells, dimension_of, simplices
from oplearn.data.locating import lattice_simplices
from oplearn.data.skins import skin_of

View = tuple[int, int]  # the viewer's azimuth about z, and elevation, in degrees

PIXELS = 420  # along the longer side
USUAL_VIEW = (-55, 28)
_FLAT = 1e-6  # of a body's size. A thinner one is drawn as a plane.
TO_SCALE = 8  # the most slender domain that keeps its aspect


@dataclass(frozen=True)
class Canvas:
    """The pixels of a mesh or a grid, and the nodes that give each. Rows run upwards.

    Attributes:
        corners, weights: (rows, columns, 3): the nodes that give each pixel, and their shares.
        extent: Left, right, bottom and top, in physical units.
        labels: The names of the two axes. They are empty for a body that is seen at an angle.
        projection: (dimensions + 1, 2): takes a point with a 1 appended to its place in the extent.
        shadow: For such a body, how dark each pixel is, from 0 to 1.
    """

    corners: Any
    weights: Numbers
    extent: tuple[float, float, float, float]
    labels: tuple[str, str]
    projection: Numbers
    shadow: Numbers | None = None

    @property
    def is_oblique(self) -> bool:
        """Tell whether it is seen at an angle, so that its axes are no coordinates."""
        return not self.labels[0]

    def place_of(self, point: Numbers) -> Numbers:
        """Return where a point of space appears."""
        return np.append(point, 1) @ self.projection

    def image(self, values: Numbers) -> Numbers:
        """Return the pixels: NaN outside the domain, and where the nearest nodes are inactive."""
        values = values.ravel()[: self._matrix.shape[1]]
        total, shares = (self._matrix @ v for v in (np.nan_to_num(values), 1.0 * ~np.isnan(values)))
        return (total / np.where(shares > 0.499, shares, np.nan)).reshape(self.corners.shape[:2])

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        starts = np.arange(0, self.corners.size + 1, self.corners.shape[-1])
        return sparse.csr_array((self.weights.ravel(), self.corners.ravel(), starts))


def canvas_of(
    places: Numbers, cells: Cells, labels: Sequence[str] = "xyz", view: View = USUAL_VIEW
) -> Canvas:
    """Return the canvas on which fields at these places are drawn.

    `places` is (points, dimensions), or (*grid, dimensions) of a grid of two axes.
    """
    parts, points = triangles_of(places, cells), places.reshape(-1, places.shape[-1])
    spans = np.ptp(points, axis=0)
    if solid := fills_space(places):
        camera, names = camera_of(view).T, ("", "")
        projection = np.vstack([camera, -points.mean(0) @ camera])
    else:
        first, second = sorted(np.argsort(-spans, kind="stable")[:2].tolist())
        projection, names = np.zeros((len(spans) + 1, 3)), (labels[first], labels[second])
        projection[[first, second], [0, 1]] = 1
    seen, projection = points @ projection[:-1] + projection[-1], projection[:, :2]
    low, size = seen[:, :2].min(0), np.ptp(seen[:, :2], axis=0).clip(1e-300)
    counts = np.ceil(PIXELS * (size / size.max()).clip(1 / TO_SCALE)).astype(int)
    xy = (seen[:, :2] - low) / size * counts - 0.5  # in pixels, whose centres are whole numbers
    extent = low[0], low[0] + size[0], low[1], low[1] + size[1]
    pixels = np.stack(np.meshgrid(*map(np.arange, counts)), -1)
    if parts is None:
        return Canvas(*_dots(xy, seen[:, 2], pixels), extent, names, projection)
    parts = parts[seen[parts, 2].mean(1).argsort(kind="stable")]
    numbers = _painted(xy[parts], counts)
    corners, inside = parts[numbers], numbers >= 0
    weights = _shares(xy[corners], pixels) * inside[..., None]
    shadow = _shadow(seen[parts])[numbers] * inside if solid else None
    return Canvas(corners, weights, extent, names, projection, shadow)


def fills_space(places: Numbers) -> bool:
    """Tell whether these places reach into all three directions, so that no plane shows them."""
    spans = np.ptp(places.reshape(-1, places.shape[-1]), axis=0)
    return bool(len(spans) == 3 and spans.min() > _FLAT * spans.max())


def triangles_of(places: Numbers, cells: Cells) -> Any:
    """Return the triangles that can be seen of a mesh or a grid, or None if it has none."""
    if dimension_of(cells) == 3:
        return skin_of(places, cells)
    if dimension_of(cells) == 2:
        return simplices(cells, curved=True)
    return lattice_simplices(places.shape[:-1]) if places.ndim > 2 else None


def view_from(direction: Numbers) -> View:
    """Return the one of eight oblique views that looks most nearly against this direction."""
    azimuth, elevation = USUAL_VIEW
    views = [(azimuth + turn, sign * elevation) for sign in (1, -1) for turn in (0, 90, 180, -90)]
    return max(views, key=lambda view: camera_of(view)[2] @ direction)


def line_axis(places: Numbers) -> int | None:
    """Return the one coordinate along which these nodes lie, or None if they need a picture."""
    if places.ndim > 2:
        return None
    spans = np.ptp(places, axis=0)
    return int(spans.argmax()) if (spans > _FLAT * spans.max()).sum() < 2 else None


def keeps_aspect(width: float, height: float) -> bool:
    return bool(width < TO_SCALE * height and height < TO_SCALE * width)


def camera_of(view: View) -> Numbers:
    """Return the directions to the right, upwards, and towards the viewer. z is up."""
    azimuth, elevation = np.radians(view)
    level = np.array([np.cos(azimuth), np.sin(azimuth)])
    towards = np.append(np.cos(elevation) * level, np.sin(elevation))
    right = np.array([-level[1], level[0], 0])
    return np.array([right, np.cross(towards, right), towards])


def _painted(triangles: Numbers, counts: Any) -> Any:
    """Return the number of the last triangle that covers each pixel, or −1."""
    picture = Image.new("I", tuple(counts.tolist()), -1)
    pen = ImageDraw.Draw(picture)
    for number, corners in enumerate(triangles.round().reshape(-1, 6).tolist()):
        pen.polygon(corners, number)
    return np.asarray(picture)


def _shares(corners: Numbers, pixels: Any) -> Numbers:
    """Return barycentric weights. A pixel just outside its triangle gets those of the edge."""
    a, b = (np.roll(corners, -turn, -2) - pixels[..., None, :] for turn in (1, 2))
    areas = a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    areas = (areas * np.sign(areas.sum(-1, keepdims=True))).clip(0) + 1e-12
    return areas / areas.sum(-1, keepdims=True)


def _shadow(triangles: Numbers) -> Numbers:
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    lit = np.abs(normals @ [-0.3, 0.5, 0.812]) / np.linalg.norm(normals, axis=1).clip(1e-300)
    return 0.45 * (1 - lit.clip(0, 1))


def _dots(xy: Numbers, nearness: Numbers, pixels: Any) -> tuple[Any, Numbers]:
    """Return each pixel's node and weight, for points without cells, which are drawn as discs.

    Of those that overlap, the nearest to the viewer shows.
    """
    tree = KDTree(xy)
    gaps = tree.query(xy, [2, min(21, len(xy))])[0]
    # Where the points lie sparsely, or in rows that are far apart, the discs are larger.
    radii = np.maximum(max(2.0, 1.5 * np.median(gaps[:, 0])), 0.55 * gaps[:, 1])
    distances, near = tree.query(pixels, 6, distance_upper_bound=min(radii.max(), PIXELS / 20))
    near = np.where(distances <= np.append(radii, 0)[near], near, len(xy))
    first = np.append(nearness, -np.inf)[near].argmax(-1)[..., None]
    corners = np.take_along_axis(near, first, -1).clip(max=len(xy) - 1)
    return corners, (near < len(xy)).any(-1, keepdims=True).astype(float)
