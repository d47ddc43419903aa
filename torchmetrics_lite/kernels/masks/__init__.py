"""The overlaps of masks and of keypoints."""
