#!/usr/bin/env bash
# Runs one campaign across an allocation. The arguments are those of `tunefleet tune`:
#
#   sbatch --nodes 4 --gres gpu:4 campaign.sbatch --model deepseek-v3 --tp 16 --out configs
#
# TUNEFLEET_STATE  the database; submit again with the same one to resume (./tunefleet-state)
# TUNEFLEET_IMAGE  an Apptainer image with vLLM and tunefleet, in which the workers run
#
#SBATCH --job-name=tunefleet
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
set -euo pipefail

state=${TUNEFLEET_STATE:-$PWD/tunefleet-state}
# In the submit folder, which every host can read.
keys=$(mktemp -d "$PWD/.tunefleet-keys-XXXXXX")
host=$(scontrol show node "$SLURMD_NODENAME" | sed -n 's/.*NodeAddr=\([^ ]*\).*/\1/p')
case $host in *:*) host="[$host]" ;; esac
port=$((20000 + SLURM_JOB_ID % 10000))
daemons=()

# shellcheck disable=SC2317  # the trap calls it
stop() {
    kill -TERM "${daemons[@]}" 2>/dev/null || true
    wait
    rm -rf "$keys"
}
trap stop EXIT

tunefleet keygen --keys "$keys" --log-level warning >/dev/null
tunefleet coordinator --state "$state" --keys "$keys" --listen "tcp://*:$port" &
daemons+=($!)

program=(tunefleet)
if [ -n "${TUNEFLEET_IMAGE-}" ]; then
    program=(apptainer exec --bind "$keys" --bind "${TMPDIR:-/tmp}")
    # Elsewhere --nv would lay the host's OpenCL loader over the image's.
    if command -v nvidia-smi >/dev/null; then program+=(--nv); fi
    # `exec` skips the image's entrypoint, which sets up oneAPI.
    program+=("$TUNEFLEET_IMAGE" tunefleet-entrypoint)
fi
# One worker a host drives all the cards that Slurm gave it, and compiles on all its cores.
srun --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_ON_NODE" "${program[@]}" \
    worker --coordinator "tcp://$host:$port" --key "$keys/worker.key" \
    --state "${TMPDIR:-/tmp}/tunefleet-$UID-worker" &
daemons+=($!)

as_operator=(--coordinator "tcp://$host:$port" --key "$keys/operator.key")
until tunefleet status "${as_operator[@]}" >/dev/null 2>&1; do
    kill -0 "${daemons[0]}"
done
tunefleet tune "${as_operator[@]}" "$@" &
daemons+=($!)

# Without this, the allocation would idle after its last worker has gone. `wait -n` could tell
# which process ended only from bash 5.1 on.
while kill -0 "${daemons[2]}" 2>/dev/null; do
    if ! kill -0 "${daemons[0]}" 2>/dev/null || ! kill -0 "${daemons[1]}" 2>/dev/null; then
        echo "The coordinator or the workers ended early; submit again to resume." >&2
        exit 1
    fi
    sleep 1
done
wait "${daemons[2]}"
