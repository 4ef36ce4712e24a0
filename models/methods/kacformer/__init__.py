"""KACFormer, the Kolmogorov-Arnold enhanced convolutional transformer. See docs/kacformer.md."""
