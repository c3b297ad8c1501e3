# Your own labelled images or table. See docs/data.md and docs/tables.md.
defaults:
  - keys/labelled@_here_
  - _self_

name: custom
path: null
resolution: null # Crops and resizes every image to this many pixels a side
