name: digits
path: null
resolution: null
