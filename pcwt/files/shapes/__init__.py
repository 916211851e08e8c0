"""Shape files, one module per format. Every command reads shapes through `read_shape`."""

from pcwt.files.shapes.reading import SHAPE_SUFFIXES, count_clouds, read_shape
from pcwt.files.shapes.writing import check_cloud_suffix, write_cloud

__all__ = [
    "SHAPE_SUFFIXES",
    "check_cloud_suffix",
    "count_clouds",
    "read_shape",
    "write_cloud",
]
