"""What `import pycocotools` finds after `init_as_pycocotools`. It puts our modules in its own place."""

import sys

from torchmetrics_lite import pycocotools
from torchmetrics_lite.pycocotools import coco, cocoeval, mask

sys.modules["pycocotools"] = pycocotools
sys.modules.update({"pycocotools.coco": coco, "pycocotools.cocoeval": cocoeval, "pycocotools.mask": mask})
