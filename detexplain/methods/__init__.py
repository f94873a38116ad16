"""Attribution methods, which make saliency maps. Each calls the model only through a `Probe`."""
