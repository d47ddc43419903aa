"""The metrics that take `task=`."""

from torchmetrics_lite.classification.agreement import *
from torchmetrics_lite.classification.areas import *
from torchmetrics_lite.classification.calibration import *
from torchmetrics_lite.classification.confusion import *
from torchmetrics_lite.classification.curves import *
from torchmetrics_lite.classification.matches import *
from torchmetrics_lite.classification.points import *
from torchmetrics_lite.classification.scores import *
