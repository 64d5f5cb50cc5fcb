import numpy as np

from testbed.data.events import Events
from testbed.data.settings import Audio, Task
from testbed.networks.sound_augmentation import TEMPO, distort_sound

TASK = Task(width=32, height=6, polarities=1, step_us=16_000, audio=Audio())


def test_a_distorted_sound_is_still_that_sound():
    sound = np.zeros((40, 50, 6, 32), bool)
    sound[:, :30, :3, 10:20] = True
    recording, step, pixel = np.nonzero(sound.reshape(40, 50, -1))
    events = Events(np.uint32(pixel), np.int32(step * 16_000), np.searchsorted(recording, np.arange(41)))
    changed = distort_sound(events, TASK, 50, np.random.default_rng(0))
    heard = np.zeros((40, 50, 6 * 32), bool)
    heard[np.repeat(np.arange(40), np.diff(changed.bounds)), changed.times // 16_000, changed.pixels] = True
    heard = heard.reshape(sound.shape)

    assert (heard[:, :, :-1] >= heard[:, :, 1:]).all()  # No level without those below it.
    assert not heard[..., :9].any() and not heard[..., 21:].any()
    sounding = heard.any(axis=(2, 3))
    lengths = sounding.sum(axis=1)
    assert (sounding == (np.arange(50) < lengths[:, None])).all()  # No step is left empty.
    assert 30 / (1 + TEMPO) - 1 <= lengths.min() < 28 and 33 < lengths.max() <= 30 / (1 - TEMPO) + 1
    assert abs(heard[:, :20, :, 12:18].sum(axis=2).mean() - 3) < 0.2
