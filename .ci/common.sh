# shellcheck shell=bash
# What .ci/run and .ci/nightly share. They source it from the repository's root.
export HF_HUB_DISABLE_TELEMETRY=1 JEVIFY_TEST_MODELS=$PWD/.cache/models
unset PYTHONDONTWRITEBYTECODE

step() { echo "== $1 (at $SECONDS s)"; }

# usage: from_conda_forge FOLDER PACKAGE...
from_conda_forge() {
  [ -d ".cache/$1/bin" ] || micromamba create --quiet --yes -p "$PWD/.cache/$1" -c conda-forge "${@:2}"
}

install_llama_server() { from_conda_forge llama.cpp 'llama.cpp=9222=cpu*'; }

# Each worker has one core, and threads that compete for it are many times slower.
long_tests() { OMP_NUM_THREADS=1 scripts/test -m "$1" --dist loadgroup --durations 10 "${@:2}"; }
