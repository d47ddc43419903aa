"""From a batch of images, with boxes, masks or keypoints, to the columns that are stored."""
