"""Covariance under heavy tails and outliers: block votes, median-of-means and Tyler."""

from rmtest.robust.bodies import EllipsoidBody, SlabBody, VotingBody
from rmtest.robust.median_of_means import MedianOfMeans
from rmtest.robust.search import Distortion, distortion
from rmtest.robust.sizes import required_rows
from rmtest.robust.tyler import Tyler

__all__ = [
    "Distortion",
    "EllipsoidBody",
    "MedianOfMeans",
    "SlabBody",
    "Tyler",
    "VotingBody",
    "distortion",
    "required_rows",
]
