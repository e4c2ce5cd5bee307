#!/bin/sh
# What `cargo xtask escape-tests --kernel` runs in the guest.
provebox doctor --fresh --json >"$RESULTS/doctor.json"
