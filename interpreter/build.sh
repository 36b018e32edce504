#!/bin/sh
# Makes the interpreter's bundle from conda packages. It runs in a sandbox that has no network.
# Usage: build.sh PACKAGES OUTPUT FINAL_PLACE NAME
set -eu
packages=$1 output=$2 place=$3 name=$4

{
  echo @EXPLICIT
  for file in "$packages"/conda/*; do echo "file://$file"; done
} >/tmp/packages.txt
# Conda packages hold absolute paths, so the environment is made for the place where it will be
# mounted.
"$packages/micromamba/micromamba" create --quiet --yes --offline --no-rc --no-pyc --root-prefix /tmp/mamba \
  --prefix "$output/env" --relocate-prefix "$place/env" --file /tmp/packages.txt

cd "$output"
rm -rf env/share/doc env/share/man env/share/info env/share/gir-1.0 env/lib/python3.*/site-packages/pandas/tests
find env/lib/python3.*/site-packages/scipy -type d -name tests -prune -exec rm -rf {} +
find env -type d -name __pycache__ -prune -exec rm -rf {} +
# A bundle is read-only and keeps no times, so Python must find compiled files that it need not check.
# A few files are templates or samples that do not compile.
env/bin/python3 -B -W ignore -m compileall -qq -j 0 --invalidation-mode unchecked-hash env/lib || true

# The environment's other programs, such as openssl and xz, must not take the place of the image's.
mkdir bin
for program in python python3 pip pip3 ipython deno; do ln -s "../env/bin/$program" bin; done
echo "name = \"$name\"" >bundle.toml
bin/python3 -B -c 'import ipykernel, jupyter_client, matplotlib, pandas'
