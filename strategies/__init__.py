"""The training algorithms. This package is independent of Flower, Ray and the file system."""
