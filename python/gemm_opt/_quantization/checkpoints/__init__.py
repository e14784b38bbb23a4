"""Reads the quantised checkpoints of Hugging Face's hub."""
