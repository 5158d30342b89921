"""From a bundle to TensorRT engines, on the device and without torch."""
