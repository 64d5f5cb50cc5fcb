"""Encoder and decoder as Lava processes. Importing this package imports Lava."""

from lava_models.fixes import import_lava, use_anonymous_memory

import_lava()
use_anonymous_memory()
