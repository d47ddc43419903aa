"""What in the true objects makes a figure undefined or meaningless."""

from torchmetrics_lite.core.notices import Gaps
from torchmetrics_lite.detection.evaluation.protocols import AREAS, Evaluation


def gaps_in_truth(evaluation: Evaluation) -> Gaps:
    """Each with its cause and its remedy."""
    true, counted = evaluation.scene.true, evaluation.to_find
    if not counted.any():
        return {"no truth": f"no true box counts, so every figure is undefined, and is given as -1. {_why(evaluation)}"}
    if evaluation.scene.unlabelled is not None:
        zeros = counted & (true.size == 0)
        effect = "which is the scale of the keypoints' similarity, so only exact points match them"
    else:
        zeros = counted & (true.size == 0) & (true.area > AREAS["small"][1]) & (len(evaluation.positives) > 1)
        effect = "so they count as small although they are not"
    if not (count := int(zeros.sum())):
        return {}
    remedy = 'Give each its area in pixels, or leave "area" out so that it is taken from the box or the mask'
    return {"no area": f'{count} of {int(counted.sum())} true objects have an "area" of 0, {effect}. {remedy}.'}


def _why(evaluation: Evaluation) -> str:
    """Why no object counts."""
    scene = evaluation.scene
    kinds = {
        'a crowd (set "iscrowd" to 0 for single objects, also where their masks are run lengths)': scene.crowd,
        'marked as "difficult"': None if evaluation.rules.protocol == "coco" else scene.difficult,
        'without a labelled point (check "num_keypoints" and the visibilities)': scene.unlabelled,
    }
    causes = [cause for cause, objects in kinds.items() if objects is not None and objects.any()]
    return f"Every true object is {' or '.join(causes)}." if causes else "Check the targets."
