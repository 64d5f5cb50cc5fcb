"""Short ways through the pipeline, for tests."""

import math

import numpy as np

from testbed.link.air import propagate
from testbed.link.signals import Capture, digitise
from testbed.links import Link
from testbed.networks.engine import Engine
from testbed.path import RadioPath
from testbed.pipeline import Pipeline
from testbed.schedule import schedule
from testbed.settings import ChannelSettings
from testbed.thresholds import Thresholds


def setting(sense, wake, decide=math.inf, stop=math.inf):
    return Thresholds(sense=sense, wake=wake, decide=decide, stop=stop)


def pipeline_of(model, settings, npu=None):
    return Pipeline(Link.of(model, settings), npu or Engine(model))


def path_of(pipeline, **channel):
    return RadioPath(pipeline.link.channel(ChannelSettings(**channel)))


def transmit(pipeline, data, indices, settings, rng, **channel):
    """Each sample once: the transmission, and its rows."""
    rows, sensor = schedule(data.labels[indices]), pipeline.link.grid_of(settings).sensor
    return pipeline.transmit(data, np.asarray(indices), rows, sensor, path_of(pipeline, **channel), rng), rows


def exchange(radio, pulses, channel, rng):
    """The capture of `pulses` through a channel and a radio."""
    heard = radio.carry(propagate(pulses, channel, rng), rng)
    return Capture(digitise(heard.lanes), heard.lost, heard.raw)
