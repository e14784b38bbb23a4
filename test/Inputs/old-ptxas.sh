#!/bin/sh
# Fails as the ptxas of CUDA 11.8 does.
echo "ptxas fatal   : Unsupported .version 8.0; current version is '7.8'" >&2
exit 255
