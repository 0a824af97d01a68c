#!/usr/bin/env bash
# Checks and times interop on a real GPU, offline, with the packages that Python already has.
#
#   ci/gpu.sh [step ...]     steps: tests sanitize demo bench (the default), and sweep
#
# PYTHON picks the interpreter, and RESULTS the folder for the benchmark's output. WHEEL names a
# wheel of this checkout that was built elsewhere, which spares the GPU a minute of idling.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
results=$(realpath -m "${RESULTS:-bench-results}")
steps=${*:-tests sanitize demo bench}
export PYTHONUNBUFFERED=1 XLA_PYTHON_CLIENT_PREALLOCATE=false

# Built and run in a copy, so that the checkout and the environment stay as they are.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/source" "$work/site" "$results"
tar --exclude='*.so' -c interop kernels bench pyproject.toml setup.py README.md |
  tar -x -C "$work/source"
"$python" -m pip install --quiet --no-index --no-deps --no-build-isolation \
  --target "$work/site" "${WHEEL:-$work/source}"
cp -r tests ci examples docs README.md pyproject.toml "$work/site"
cd "$work/site"
export PYTHONPATH=$work/site

"$python" -c 'import interop; interop.show_config()'
"$python" -c 'from interop.runtime import gpus; gpus.runtime()' 2>/dev/null || {
  echo "ci/gpu.sh found no GPU: the CUDA line above says why" >&2
  exit 1
}
nvidia-smi --query-gpu=name,driver_version --format=csv,noheader

tests() {
  timeout 240 "$python" -m pytest -q -m gpu --numprocesses 8 --tb=short -p no:benchmark \
    tests/cuda tests/kernels tests/boundary tests/test_docs.py tests/test_examples.py
}

sanitize() {
  local probe='import cupy; cupy.arange(3).sum().item()'
  if ! timeout 20 compute-sanitizer --error-exitcode 1 "$python" -c "$probe" >/dev/null 2>&1; then
    echo "compute-sanitizer is missing or refuses this device, so it was skipped"
    return
  fi
  local tool runs=() status=0
  for tool in memcheck racecheck; do
    timeout 50 compute-sanitizer --tool $tool --error-exitcode 1 \
      --kernel-name kns=strided_copy "$python" ci/exercise_kernels.py &
    runs+=($!)
  done
  for run in "${runs[@]}"; do wait "$run" || status=1; done
  return $status
}

demo() { timeout 30 "$python" examples/demo.py; }

# timed NAME SECONDS ARGUMENT...: the budget leaves time to start, to end a trial and to draw.
timed() {
  [ "$2" -ge 40 ] || { echo "no time is left for the $1 suites" >&2; return 1; }
  timeout --kill-after 5 "$2" "$python" -m interop.bench --device cuda --output "$results/$1" \
    --budget $(($2 - 30)) --peers torch,cupy,jax,torch.compile,cuda.core --compiled 2 "${@:3}"
}

# Shares out what the other steps have left of 8 minutes, first to the suites with few trials.
bench() {
  local end=470 status=0
  timed jobs $(((end - SECONDS) * 2 / 3)) \
    share everyday cast stack small trees upload download functions busy import || status=1
  timed layouts $((end - SECONDS)) view copy compact copy-into reads || status=1
  return $status
}

sweep() { "$python" ci/tune_kernels.py --sweep --json "$results/sweep.json"; }

failed=()
for step in $steps; do
  echo "== $step, at $SECONDS s"
  "$step" || failed+=("$step")
done
echo "== done at $SECONDS s; failed: ${failed[*]:-none}"
[ ${#failed[@]} -eq 0 ]
