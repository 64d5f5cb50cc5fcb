"""The baseline: the paper's link written plainly in snnTorch, batched, in float32, on a model's own weights."""

import math

import snntorch
import torch
from torch.nn.functional import avg_pool2d, conv2d, pad

from testbed.link.channel import link_channel
from testbed.link.hopping import hop_sequence
from testbed.link.signals import CHIP_UNIT
from testbed.link.waveform import data_steps, pilot_lag, wake_code
from testbed.networks.graph import INPUT
from testbed.networks.model import FACTOR_LIMIT, FINGER_SHIFT, GAIN_UNIT, hyper_layers


class SnnTorchLink:
    def __init__(self, model, link, channel):
        self.model, self.shape, self.link = model, model.shape, link
        self.channel, self.noise = link_channel(channel, model.shape), 10 ** (-channel.snr_db / 20)
        self.weights = {
            name: torch.tensor(values * 2.0 ** -model.header.shifts[name]).float()
            for name, values in model.hyper_weights.items()
        }
        self.lif = {}
        for layer in (layer for network in model.networks.values() for layer in network.layers):
            beta, threshold = 1 - layer.neurons.decay / 4096, float(layer.neurons.threshold)
            self.lif[layer] = snntorch.Leaky(beta, threshold, reset_mechanism="zero")
            for own in layer.synapses:
                self.weights[own] = torch.tensor(own.weights * 2.0 ** (1 - own.shift)).float()

    @torch.inference_mode()
    def __call__(self, frames, sense, wakes, rng):
        """For each λw in `wakes`, scores [frame, class] and receiver-on steps [frame].

        The dense `frames` [step, frame, input] are sensed, encoded and sent once for all of them.
        """
        starts = self.sense(frames, sense)
        steps = range(data_steps(self.shape, self.link))
        spikes = self.network("encoder", (frames[step] * (step >= starts)[:, None] for step in steps))
        wake_lane, lanes = self.transmit(spikes, starts, rng)
        ons = [self.wake(wake_lane, wake) for wake in wakes]
        return [(-self.decode(lanes, on).log_softmax(dim=1), self.link.frame_steps - on) for on in ons]

    def sense(self, frames, threshold):
        noise, signal = self.link.noise_rate, self.model.header.signal_rate
        counts, statistic, above = frames.sum(dim=2), torch.zeros(frames.shape[1]), []
        for count in counts:
            ratio = count * math.log(signal / noise) + (self.shape.inputs - count) * math.log(
                (1 - signal) / (1 - noise)
            )
            statistic = (statistic + ratio).clamp(min=0)
            above.append(statistic > threshold)
        return first_true(torch.stack(above, dim=1))

    def network(self, name, inputs, gains=None):
        network = self.model.networks[name]
        states, spikes, outputs = {layer: self.lif[layer].reset_mem() for layer in network.layers}, {}, []
        for step in inputs:
            spikes[INPUT] = step.view(len(step), *network.input_shape)
            for layer in network.layers:
                currents = []
                for own in layer.synapses:
                    if (fired := spikes.get(own.source)) is not None:
                        currents.append(
                            self.weigh(own, fired * gains if network.takes_gains(layer, own) else fired)
                        )
                first, *others = currents
                spikes[layer.name], states[layer] = self.lif[layer](sum(others, first), states[layer])
            outputs.append(spikes[layer.name])
        return torch.stack(outputs, dim=1)

    def weigh(self, synapses, spikes):
        if synapses.pool != (1, 1):
            spikes = avg_pool2d(spikes, synapses.pool, divisor_override=1)
        if synapses.convolves:
            return conv2d(spikes, self.weights[synapses], None, synapses.stride, synapses.padding)
        return spikes.flatten(1) @ self.weights[synapses]

    def transmit(self, spikes, starts, rng):
        shape, steps, count = self.shape, self.link.frame_steps, len(starts)
        taps, lag = torch.tensor(self.channel.draw(count, rng)), pilot_lag(self.link)
        since = torch.arange(steps) - starts[:, None] - lag
        is_pilot = ((since >= 0) & (since < shape.pilot_steps))[..., None]
        sent = pad(spikes, (0, 0, lag + shape.pilot_steps, 0)) + is_pilot
        hops = torch.tensor(hop_sequence(self.model.hops, shape.pilot_steps, steps)).long()
        chips = torch.arange(steps)[:, None] * shape.chips_per_step + hops[since.clamp(min=0)]
        paths, length = torch.arange(taps.shape[-1]), steps * shape.chips_per_step

        lanes = self.noise * torch.randn(count, 1 + shape.rx_antennas, length, dtype=torch.complex64)
        places = (chips[..., None] + paths).flatten(1)[:, None].expand(-1, shape.rx_antennas, -1)
        lanes[:, 1:].scatter_add_(2, places, (sent[:, None, ..., None] * taps[:, :, None, :-1]).flatten(2))
        for pulse, chip in enumerate(wake_code(shape, self.link)):
            first = (starts + pulse).clamp(max=steps - 1) * shape.chips_per_step + chip
            lanes[:, 0].scatter_add_(
                1, first[:, None] + paths, taps[:, 0, -1] * (starts + pulse < steps)[:, None]
            )
        return lanes[:, 0], lanes[:, 1:]

    def wake(self, lane, threshold):
        code, by_step = wake_code(self.shape, self.link), lane.view(len(lane), self.link.frame_steps, -1)
        sums = sum(
            pad(by_step[..., chip], (len(code) - 1 - n, 0))[:, : by_step.shape[1]]
            for n, chip in enumerate(code)
        )
        return (first_true(sums.abs() / len(code) >= threshold) + self.link.wake_delay).clamp(
            max=by_step.shape[1]
        )

    def decode(self, lanes, on):
        shape, steps, count = self.shape, self.link.frame_steps, len(lanes)
        rows = torch.arange(count)[:, None]
        by_step = (
            torch.view_as_real(lanes).reshape(count, shape.rx_antennas, steps, -1, 2).transpose(1, 2)
            * CHIP_UNIT
        )
        hops = torch.tensor(hop_sequence(self.model.hops, shape.pilot_steps, steps)).long()
        fingers = hops[..., None] + torch.arange(shape.fingers)
        agreement = (by_step[:, :-1][:, :, :, fingers[0]] * by_step[:, 1:][:, :, :, fingers[1]]).sum(
            dim=(2, 3, 4, 5)
        )
        best, first = (agreement * (torch.arange(steps - 1) >= on[:, None])).max(dim=1)
        found = best >= self.link.pilot_threshold * CHIP_UNIT**2 * shape.tx_antennas * shape.rx_antennas
        heard = pad(by_step, (0, 0, 0, 0, 0, 0, 0, steps))[rows, first[:, None] + torch.arange(steps)]

        active = pilots = heard[:, : shape.pilot_steps].transpose(1, 2).flatten(1) * found[:, None]
        *hidden, last = hyper_layers(shape)
        for name in hidden:
            active = (active @ self.weights[name]).clamp(0, FACTOR_LIMIT)
        correction = active @ self.weights[last]
        factors = pilots @ self.weights["estimator"] + correction[:, : shape.finger_values]
        factors = (
            factors.view(count, shape.tx_antennas, shape.rx_antennas, -1, 2).transpose(1, 2) / 2**FINGER_SHIFT
        )
        gains = (GAIN_UNIT + correction[:, shape.finger_values :]).clamp(0, FACTOR_LIMIT)
        data = range(shape.pilot_steps, shape.pilot_steps + data_steps(shape, self.link))
        inputs = ((heard[:, step][:, :, fingers[step]] * factors).sum(dim=(1, 3, 4)) for step in data)
        return self.network("decoder", inputs, gains).sum(dim=1)


def first_true(flags):
    """[row]: the first true column, or the number of columns."""
    return (flags.cumsum(dim=1) == 0).sum(dim=1)
