"""The language model at work: tokens, training, decoding, checkpoints and export."""
