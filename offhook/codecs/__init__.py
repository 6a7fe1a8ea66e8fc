"""Audio processing, without I/O on sockets or a clock."""

import numpy as np

from offhook.synthesis import Pcm

NO_SAMPLES: Pcm = np.zeros(0, np.float32)
