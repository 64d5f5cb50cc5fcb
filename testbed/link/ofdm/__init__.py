"""Links that send OFDM symbols behind the standalone link's wake-up signal and pilots.

symbols: real numbers on subcarriers, and the receiver that follows carrier and clock through them.
spikes: `ofdm-analog` and `ofdm-digital`, which send the encoder's spikes.
label: `label`, whose sensor runs the whole network and sends its answer.
"""
