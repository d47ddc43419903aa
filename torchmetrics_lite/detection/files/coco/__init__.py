"""Reading COCO's annotations and results."""
