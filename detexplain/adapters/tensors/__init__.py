"""Makes a detector of any model that maps an image tensor to output tensors, on any engine."""
