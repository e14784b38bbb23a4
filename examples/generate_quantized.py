#!/usr/bin/env python3
"""Continues a prompt with a quantised checkpoint. Usage: FOLDER PROMPT [TOKENS [gpu|sim]]."""

import sys

from transformers import AutoTokenizer

import gemm_opt

if not 3 <= len(sys.argv) <= 5:
    sys.exit(__doc__)
folder, prompt, count, device = sys.argv[1:] + ["64", "gpu"][len(sys.argv) - 3 :]
model = gemm_opt.load_quantized(folder, device=device)
tokenizer = AutoTokenizer.from_pretrained(folder)
inputs = tokenizer(prompt, return_tensors="pt").to(model.device)
print(tokenizer.decode(model.generate(**inputs, max_new_tokens=int(count))[0]))
