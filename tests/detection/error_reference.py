"""TIDE's errors, a detection at a time."""

import numpy as np

from tests.detection.reference import iou, rows

KINDS = ["class", "location", "both", "duplicate", "background", "missed"]


def judged(preds, target):
    """The detections that count, each with its "kind" and the object that it is "on"; and the objects that count."""
    detections, objects = [], []
    for place, (one, other) in enumerate(zip(preds, target, strict=True)):
        crowds = [true for true in rows(other) if true.get("iscrowd")]
        truths = [{**true, "image": place} for true in rows(other) if not true.get("iscrowd")]
        found = sorted(
            ({**box, "image": place, "row": row} for row, box in enumerate(rows(one))), key=lambda box: -box["scores"]
        )
        for box in found:
            free = [true for true in truths if true["labels"] == box["labels"] and "by" not in true]
            best = max(reversed(free), key=lambda true: iou(box["boxes"], true["boxes"]), default=None)
            if best and iou(box["boxes"], best["boxes"]) >= 0.5:
                box.update(kind="right", on=best)
                best["by"] = box
            elif any(c["labels"] == box["labels"] and iou(box["boxes"], c["boxes"], crowd=True) >= 0.5 for c in crowds):
                continue
            else:
                box.update(_error(box, truths))
            detections.append(box)
        objects += truths
    for box in sorted(detections, key=lambda box: -box["scores"]):
        if box["kind"] in ("class", "location") and "by" not in box["on"]:
            box["on"].setdefault("lead", box)
    return detections, objects


def _error(box, truths):
    (own, own_box), (other, other_box) = (
        max(
            ((iou(box["boxes"], true["boxes"]), true) for true in truths if (true["labels"] == box["labels"]) == alike),
            key=lambda pair: pair[0],
            default=(0, None),
        )
        for alike in (True, False)
    )
    if 0.1 <= own <= 0.5:
        return {"kind": "location", "on": own_box}
    if other >= 0.5:
        return {"kind": "class", "on": other_box}
    return {"kind": "duplicate" if own >= 0.5 else "background" if other <= 0.1 else "both"}


def errors(preds, target):
    detections, objects = judged(preds, target)
    missed = [true for true in objects if "by" not in true and "lead" not in true]

    def precision(mended):
        outcomes = [(box, box["labels"], box["kind"] == "right") for box in detections if box["kind"] != mended]
        outcomes += [
            (true["lead"], true["labels"], True) for true in objects if true.get("lead", {}).get("kind") == mended
        ]
        areas = []
        for label in {true["labels"] for true in objects}:
            total = sum(true["labels"] == label for true in objects)
            total -= sum(true["labels"] == label for true in missed if mended == "missed")
            own = [(-box["scores"], box["image"], box["row"], hit) for box, its, hit in outcomes if its == label]
            hits = np.cumsum([hit for *_, hit in sorted(own)])
            rates = hits / np.arange(1, len(hits) + 1)
            areas.append(total and np.mean([rates[hits / total >= r].max(initial=0) for r in np.linspace(0, 1, 101)]))
        return np.mean(areas)

    counts = {f"{kind}_count": sum(box["kind"] == kind for box in detections) for kind in KINDS}
    return (
        {kind: max(precision(kind) - precision("none"), 0) for kind in KINDS} | counts | {"missed_count": len(missed)}
    )
