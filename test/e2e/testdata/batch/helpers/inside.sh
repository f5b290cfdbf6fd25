#!/bin/sh
echo made >"rank$SLURM_PROCID.result"
seen="$(cat "$HOME/$MINE/in-home") $(cat /maps/town) $(cat "/tmp/$MINE") $(test -e probe && echo project)"
echo "rank $SLURM_PROCID has $seen $FROM_FILE $PREFIXED $EXPORTED"
