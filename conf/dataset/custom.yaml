# Your own labelled pictures. See docs/data.md.
name: custom
path: null
resolution: null # Crops and resizes every picture to this many pixels a side
