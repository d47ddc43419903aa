"""The metrics that take `task=`."""

from torchmetrics_lite.classification.areas import *
from torchmetrics_lite.classification.confusion import *
from torchmetrics_lite.classification.curves import *
from torchmetrics_lite.classification.scores import *
