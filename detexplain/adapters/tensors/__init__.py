"""Any model that maps an image tensor to output tensors, whatever runs it."""
