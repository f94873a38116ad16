"""DETR with a ResNet backbone, run from its safetensors without PyTorch."""
