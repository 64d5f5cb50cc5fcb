"""A certified link on an endless stream, made of the parts that calibration used. docs/running.md is the manual.

steps.py      events, in chunks of any size, as the sensor's time steps
playlist.py   recordings, with the sensor's background between them
sensor.py     one packet for each event
emulation.py  the air between both ends, where they are one program
receiver.py   answers from packets, and what they say of the link
windows.py    when the wake-up receiver may sleep
battery.py    what both ends spend
"""
