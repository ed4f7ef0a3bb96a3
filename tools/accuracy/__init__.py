"""The accuracy of default quantization on trained models, beside the peers."""
