"""Why mAP is low: the kinds of error, and the usual mistakes in the inputs."""
