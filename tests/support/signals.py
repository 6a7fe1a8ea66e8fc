"""Generates, splits and measures test signals."""

import numpy as np


def generate_sine(hertz, rate, seconds=1.0, level=0.5):
    return (level * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def generate_noise(samples, dbfs=-20, seed=0):
    return np.random.default_rng(seed).normal(0, 10 ** (dbfs / 20), samples).astype(np.float32)


def compute_dbfs(pcm):
    return 10 * np.log10(np.mean(np.square(pcm, dtype=float)) + 1e-30)


def split_pcm(pcm, split_points):
    return np.split(pcm, sorted(split_points))


def apply_filter(stream_filter, chunks):
    return np.concatenate([*map(stream_filter.push, chunks), stream_filter.flush()])
