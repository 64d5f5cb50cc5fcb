"""The link that stands alone on air: one antenna each side, and a receiver that is told nothing.

packet.py           what is sent ahead of the payload: wake-up signal, gap and pilots
envelope.py         the wake-up receiver
synchronisation.py  timing, carrier, level and channel, from the pilots
impulses.py         the payload: spikes as time-hopped impulses
counter.py          the packet's counter, which follows the payload in a stream
neighbours.py       other sensors' packets
parts.py            all of those as a modulator, a wake-up receiver and a demodulator
listening.py        the receiver's parts on an endless stream
"""
